"""What names mean, and when two spellings are one name.

`Name` is the only table of the words that laboratories and their programs use. A word belongs in
it only if no general rule can tell the same from the cells.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from enum import Enum
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ksda._utils.arrays import Indices
from ksda._utils.guards import InputError
from ksda.data import cells
from ksda.data.notes import quoted

_LONGEST_NAME = 200  # a longer text is no known name, and would be slow to search
_DECIMAL = re.compile(r"-?\d+[.,]\d+([eE][-+]?\d+)?", re.ASCII)
_AS_ZEROS = str.maketrans("23456789", "0" * 8)
_WORD_BREAK = r"(?:[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))"
FILE_SUFFIX = re.compile(
    r"\.([bs]am|cram|f(ast)?q|cel|idat|fcs|mzx?ml|cdf|raw|wiff2?|d|dia|spc|spa|j?dx|jcm|wdf|dpt|asc|"
    r"prn|xy|dat|txt|[ct]sv|wav|flac|png|jpe?g|tiff?|bmp|gif|webp|p[gp]m)(\.gz)?$",
    re.I,
)


_NUMBERED = r"( (id|no|nr|num|number|code|name))? "
_WHO = (
    "subj(ect)?|patient|participant|person|proband|volunteer|donor|speaker|individual|animal|"
    "mouse|rat|user|specimen"
)
_PEOPLE = "patient|subject|participant|person|donor|volunteer|child|mother|doctor|physician|surgeon"
_HANDLINGS = "batch|plate|run|lot|operator|technician|instrument|flow cell"
_BATCHES = (
    f"{_HANDLINGS}|site|cent(re|er)|hospital|lab|laboratory|study|cohort|axis|scanner|machine|"
    "platform|chip|slide|lane|kit|cage|session"
)
_MACHINERY = (
    "batch|plate|flow cell|instrument|operator|technician|analyst|scanner|sequencer|machine|chip|"
    "platform|sentrix|bio project|data set|institution"
)
_OCCASIONS = (
    "run|lot|site|cent(re|er)|hospital|clinic|lab|laboratory|study|cohort|axis|slide|lane|kit|cage|"
    "session|device|experiment|plex|date|datum|day|year|order"
)
_STEPS = (
    r"study|trial|clinical|source|collect\w*|recruit\w*|enrol\w*|sampl\w*|extract\w*|prep\w*|"
    r"process\w*|seq\w*|acq\w*|inject\w*|measur\w*|analy\w*|assay|scan\w*|test\w*|record\w*|"
    r"run|batch|plate|reagent|lab|pcr|lc|ms|nmr|tmt"
)
_SUMS, _STATISTICS = "(grand )?totals?|sum", r"means?|average|avg|median|s\.?d|std|st dev|sem"
_WITH_UNIT = r"([\W_].*)?"

# Such as plate2 or Batch_B. A day in an ID is more often the treatment's, so it is not among these.
_BATCH_IN_A_NAME = re.compile(
    r"(?<![a-z])((?:batch|plate|run|lot|site|lab|instrument)[ _-]?(?:\d+|(?-i:[A-Z])(?![a-z])))",
    re.IGNORECASE,
)


class Name(Enum):
    """A kind of name. `Name.DATE.fits("Sampling date")` asks whether a name is of that kind.

    Each has one or more regular expressions. In those a space stands for any punctuation or none,
    and ~ for a break between words. So "sample id" fits SampleID and sample_id, and "(.*~)?id" fits
    patientID but not lipid.
    """

    # --- Columns of a table with a sample in each row ---
    NONE = r"", r"Unnamed: \d+", r"__index_level_\d+__", r"\.\.\.1", r"column\s\d+"
    # Reads that a counter assigned to no gene: HTSeq, STAR, featureCounts and HUMAnN.
    UNASSIGNED = (
        r"(X?__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|X?__ambiguous",
        r"N_(unmapped|multimapping|noFeature|ambiguous)|Unassigned_[a-z_]+",
        r"(?-i:UNMAPPED|UNINTEGRATED|UNGROUPED)(\|.*)?",
    )
    # What CellProfiler, REDCap and their kin record beside the measurements.
    BOOKKEEPING = (
        r"(Image_)?(Metadata|FileName|PathName|ExecutionTime|ModuleError)_.*|redcap_.*",
        r"(Image|Object|Table)Number|(.*_)?Number_Object_Number",
        r"(Image_)?(?-i:Group_(Index|Number))",
        r"qc deviation from median.*|fov count(ed)?|binding density",
        r"complete\?(\.\d+)?|event name|repeat (instrument|instance)",
    )
    PERSON = (
        rf"(({_PEOPLE})s? s? )?((first|last|given|family|full|middle|maiden|sur|fore) )?names?",
        rf"name of ({_PEOPLE})|initials|e mail( address)?",
        r"(vor|nach)name|(pr[eé])?nom|nombre|apellidos?|(cog)?nome|naam",
    )
    # "cost per patient" is a measurement, but "host subject id" is not.
    SUBJECT = (
        rf"({_WHO}){_NUMBERED}|.*~({_WHO}) (id|no|nr|num|number|code|name) ",
        r"(usubj|pat|pt|p)id|pat(no|num)",
    )
    SAMPLE = rf"sample{_NUMBERED}"  # if its values repeat, the rows are replicates
    # A word in an ID that says which of a subject's samples this is.
    OCCASION = (
        r"(rep(l(icate)?|eat)?|tech|inj|scan|take|trial|visit|ses(sion)?|time (point)?|tp|day|week)"
        r" \d+",
        r"\d+ (h|hrs?|min|dpi|days?|weeks?|[mun]M|[mun]g)",
    )
    # How a sample was collected or measured, as opposed to what it is. A study allows for any
    # BATCH, but only a column of HANDLING is sure to be no feature. A tumour has a site too, and a
    # smoker cigarettes a day, so such words count only alone or beside a step of the work.
    BATCH = (
        rf"(.*~|{_STEPS})?({_MACHINERY})(e?s)?{_NUMBERED}",
        rf"(({_STEPS}) )?({_OCCASIONS})s?{_NUMBERED}(date|day|time)? ",
        rf"({_OCCASIONS}) (of )?({_STEPS}) ",
        rf"({_STEPS}) (set|time|number)",
    )
    ABOUT_A_BATCH = rf"(.*(~|\d))?({_BATCHES}|date|day|year|order)(id)?((~|\d).*)?"
    PERIOD = r"day|date|year|order"
    # A date with such a name tells of the subject, and of no batch.
    OF_THE_SUBJECT = (
        r"(.*~)?(birth\w*|geburts\w*|dob|born|death|diagnosis|onset|age)(~.*)?",
        r"(.*~)?(surgery|operation|treatment|relapse|follow up|discharge)(~.*)?",
    )
    HANDLING = (
        rf"({_HANDLINGS}|well|file){_NUMBERED}",
        r"(well|plate|vial) (position|location)|(run|injection|acquisition) (order|number)",
        r"visit( (no|nr|number))?|time point|replicate",
        r"sample type|qc (warning|flag|status)|(plate|sample) bar code",
    )
    ID = r"(.*~)?(id|identifier|identification)|id~\D.*|(sample|row|case|record) id|mrn|ssn"
    DATE = (
        r"(.*~)?(date|date time|time stamp|dob|fecha|data d[aei])(~.*)?|.*datum(~.*)?",
        r"(birth|collection|sampl(e|ing)|visit|scan|exam|run)(date|dt)",
    )
    # These are IDs only if the values agree: "number" may count legs, too.
    NUMBERING = (
        r"index|idx|row|(.*~)?(no\.?|nr\.?|num|number|code|order|record)|sample( name)?|case",
        r"bar code|accession|serial|.*(#|n[°º]|nummer)|num[eé]ro|c[oó]digo|tube|key",
        r"(study|lab|case|[reiu])id|(case|id)(no|num)|seqn",
    )
    # These are measurements, even if they happen to be distinct and the table is sorted by them.
    AMOUNT = (
        r"(.*~)?(age|height|weight|mass|length|size|depth|volume|reads|income|salary)(~.*)?",
        r"(.*~)?(price|cost|revenue|sales|amount|population|area|intensity)(~.*)?",
        r"(.*~)?(cell|copy|colony|node|seed|leaf|egg) number",
    )
    LABEL = (
        r"(.*~)?(class|label|target|diagnosis|outcome)(es|s)?|y|dx|status|group|condition",
        r"disease( (state|status))?|(sub|pheno)?type|category|kind|species|variety|treatment",
        r"diagnos(e|i|tic)|diagn[oó]stico|gruppe|groupe|gr[uo]p+o|klasse|clas+e|case control",
    )
    # A column that often comes last, but is seldom what a study is about.
    BACKGROUND = rf"sexe?|sexo|gender|geschlecht|smok(er|ing)|({_BATCHES}){_NUMBERED}"
    # What follows a measurement's name in a column that says how good each value is.
    QUALIFIER = r"status|flags?|qc|quality|qualifier|units?|comments?|valid(ity)?"
    TAXON = r"([dk]|D_0)__.*|Unassigned(;.*)?|(root|bacteria|archaea|eukaryota|fungi)[;|(].*"

    # --- Rows and classes that are no samples ---
    # A total is called just that. A summary may also say whose it is, as "control mean" does.
    TOTAL = rf"({_SUMS}|min|max|rank) ", rf"({_STATISTICS})( ranks?)? "
    SUMMARY = (
        rf"({_SUMS}|minimum|maximum)(~.*)?",
        rf"(.*~)?({_STATISTICS}|mittelwert|moyenne|iqr)(~.*)?",
    )
    LIMIT = rf"(max |plate )?(lod|[lu]?loq|detection limit|missing data){_WITH_UNIT}"
    CONTROL = (
        r"(.*~)?([a-z]{0,2}qc[a-z]?|blanks?|blk|pool(ed|s)?|quality controls?|ntc)((~|\d).*)?",
        r"qc pool|q\.c\.|leerwert|calibra(tor|nt)s?( \d+)?|(nist|srm)( srm)?( \d+)?|ltr",
    )
    UNKNOWN = (
        r" (n a|nan|(?-i:NULL)|unknown|unk|undetermined|unlabell?ed|no data|missing(:.*)?|tbd) ",
        r"missing (value|data)|pending|unassigned|don.t know|n\.d\.|k\. a\.",
        r"unbekannt|inconnue?|desconocid[oa]|sconosciut[oa]|onbekend",
        r" not (specified|tested|stated|assessed|done) ",
        r" not (available|applicable|provided|collected|reported|recorded|known|determined) ",
        r"-+|\?+|\.|-9+|-?999+",
    )

    # --- The two classes of a test ---
    NEGATIVE = (
        r"(.*~)?(controls?|ctrl|ctl|healthy|normal|benign|neg(ative)?|wild type|wt)((~|\d).*)?",
        r"(no|not|never|without)(~.*)?|non.*|.*~free|(.*[a-z\d] )?-|(-1|0)(\.0)?|n|false|absent",
        r"[hn]c|con|sham|mock|placebo|vehicle|baseline|reference|adjacent|authentic|genuine|pure",
        r"kontrolle|gesund|nein|t[eé]moin|sain|san[oa]|controllo|(negativ|normal|benign)[eoa]?",
    )
    POSITIVE = (
        r"(.*~)?(cases?|patients?|diseased?|sick|ill|tumou?rs?|cancer|malignant|pos(itive)?)(~.*)?",
        r"yes|true|present|(.*[a-z\d] )?\+|affected|infected|treated|mutant|ko|knock out",
    )

    # --- Columns of a table with a sample in each column ---
    FEATURE_NAMES = (
        r"(otu|asv|feature|gene|probe|transcript|ensembl) (id|name|symbol)|id_ref|otu|asv"
    )
    LINEAGE = r"taxonomy|consensus lineage"
    ANNOTATION = (
        r"((row|average) )?(m z(med|min|max)?|rt(med|min|max)?|ri|retention (time|index)|mass)"
        r"( \(.*\))?",
        r"((gene|effective|sequence|protein) )?length|start|end|chr(omosome)?|strand|entrez.*",
        r"(row|alignment|(ncbi_)?tax) id|npeaks|n\.(proteotypic\.)?sequences|peptides",
        r"([a-z]{1,2}\.)?[pq] value|fold|tstat|(total )?score|fill %|s/n average|description",
        r"only identified by site|(?-i:[CNTM]:\s).*",
        r"(avg|min|max) count|% cv|std dev|% samples.*",
    )
    MASS = r"((row|average) )?m z(med)?"
    RETENTION = r"((row|average) )?(rt(med)?|retention time)( \(.*\))?"
    # A column that marks the features which are no findings, and the names that do so themselves.
    DECOY_COLUMN = (
        r"([a-z]{1,2}[.:] )?(is )?(reverse|decoy|(potential )?contaminant)|code class|class name"
    )
    DECOY = (
        r"(?-i:REV__|CON__|rev_sp\||rev_tr\||DECOY_|contam_|Cont_|cRAP[-_]).*",
        r"(?-i:ERCC[-_]\d.*|(POS|NEG)_[A-H](\(.*)?)",
    )

    # --- Columns of a table with a row for each measurement ---
    MEASURED = (
        r"([a-z]{1,2}\.)?(assay|analyte|gene|protein|peptide|precursor|metabolite|lipid|molecule|"
        r"compound|biochemical|feature|variable|marker|probe|transcript|taxon|otu|asv|target|"
        r"detector|entrez) (id|name|symbol|group|gene)?s?"
    )
    TIME = (
        r"(t|ts|(date|elapsed)? time (stamp|step|point)?|date|sec(ond)?s?|ms|min(ute)?s?|hours?|"
        rf"days?|frame|step|tick|cycle|rt|retention time){_WITH_UNIT}"
    )
    SPECTRAL = (
        r"(wave (length|number)s?|wl|wn|lambda|nm|cm-1|((raman|chemical) )?shift|ppm|"
        rf"freq(uency)?|hz|energy|2?theta){_WITH_UNIT}"
    )
    VALUE = (
        r"(.*~)?(value|npx|area|intensity|quantity|abundance|counts?|expression|c[tq]|"
        r"conc(entration)?|tpm|result)"
    )

    # --- Columns of a file that holds one spectrum or recording ---
    # These name an axis wherever they stand. TIME and SPECTRAL do so only in the first column.
    CLOCK = r"(.*~)?((date )?time( stamps?)?|date|elapsed|zeit|temps|tiempo)(~.*)?"
    AXIS = r"(.*~)?(wave (length|number)s?|raman shift|m/z|cm-1|1/cm|2 theta).*|wave"
    COUNTER = (
        r"|#|n|i|nr|no|idx|index|row|step|tick|Unnamed: 0|count(er)?",
        r"(sample|frame|packet|point|pixel|scan)s? (index|count(er)?|number|no|nr)?",
    )
    ACTIVITY = r"(class|label|target|activity|gesture|category|condition|status)( (id|name))?"
    TRIAL = r"(.*~)?id", rf"({_WHO}|user|trial|session|group|rep(etition)?){_NUMBERED}"

    # --- A table of the scores of methods: less is better, or more is ---
    COST = (
        r"(.*~)?(err(or)?s?|loss(es)?|log loss|costs?|(run )?times?|seconds|r?mse|mae|brier|ranks?|"
        r"misclass\w*|latency|memory)(~.*)?"
    )
    MERIT = r"(.*~)?(acc(urac(y|ies))?|auc|f1|precision|recall|kappa|mcc|r2)(~.*)?"

    # --- Files and folders ---
    DOCUMENT = r"(read me|licen[cs]e|copying|changelog|citation)([^a-z].*)?", r"notes?\.\w+"
    SPLIT = (
        r"(.*~)?(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval(uation)?|hold out)"
        r"( (set|data|split|images))?( \d{4})?|(fold|split) \d+|calibration( set)?"
    )
    MASK = r" (mask|seg(mentation)?|gt|ground truth|annotation|label)s? \d*"
    # How Hive, Spark, Dask, Arrow and Hugging Face name the parts of a table, or their folders.
    PART = r".*(=|\d-of-\d|[0-9a-f]{8}(-?[0-9a-f]{4}){3}).*|(.*/)?(part|chunk) \d.*"

    def __init__(self, *choices: str) -> None:
        pattern = "|".join(choices).replace(" ", r"[\W_]*").replace("~", _WORD_BREAK)
        self.expression = re.compile(pattern, re.IGNORECASE | re.DOTALL)

    def fits(self, name: str) -> bool:
        return len(name) <= _LONGEST_NAME and self.expression.fullmatch(name) is not None


# One spelling for each unit of an axis and for what a spectrum measures, with those of the files.
_UNIT_SPELLINGS = {
    "cm-1": r"cm ?(\^|\*\*)?[({]?[-\u2212\u207b][1\u00b9]|/ ?cm|wave ?numbers?|raman ?shift",
    "nm": r"nm|nanomet(er|re)s?",
    "um": r"[u\u00b5\u03bc]m|micro(met(er|re)|n)s?",
    "ppm": r"ppm",
    "m/z": r"m/z",
    "eV": r"ev|electron ?volts?",
    "Hz": r"hz|hertz",
    "ms": r"ms|msecs?|milli(s|seconds?)",
    "s": r"secs?|seconds?|(?<=[(\[_/ ])s(?=[)\]]|$)",
    "min": r"mins?|minutes?",
}
_QUANTITY_SPELLINGS = {
    "absorbance": r"absorbance|abs|^a$",
    "transmittance": r"transmi(ttance|ssion)|% ?t|t ?[(\[]?%|^t$",
    "reflectance": r"(?<!log )(?<!log\()reflect(ance|ion)|% ?r|r ?[(\[]?%|^r$",
    "log reflectance": r"log ?\(?(1/r|reflectance)",
    "Kubelka-Munk units": r"kubelka|^k-?m$|^f\(r\)$",
}

# The kinds that a column's name may have, in the order in which they are tried.
_OF_COLUMNS = (
    *(Name.NONE, Name.UNASSIGNED, Name.BOOKKEEPING, Name.PERSON, Name.SUBJECT, Name.HANDLING),
    *(Name.ID, Name.DATE, Name.NUMBERING, Name.LABEL),
)
_ANY_OF_THOSE = re.compile(
    "|".join(f"(?P<{kind.name}>{kind.expression.pattern})" for kind in _OF_COLUMNS), re.I | re.S
)


def kind_of_column(name: str) -> Name | None:
    """What a column's name says of it. One search tries every kind, as a table may be very wide."""
    match = _ANY_OF_THOSE.fullmatch(name) if len(name) <= _LONGEST_NAME else None
    return Name[match.lastgroup] if match and match.lastgroup else None


def kinds_of_columns(names: Iterable[str]) -> dict[str, Name]:
    """For those names that say anything.

    No kind tells one digit from another, but for the 1 in R's `...1`. So gene1 to gene20000 take
    only a few searches.
    """
    kind_of = cache(kind_of_column)
    return {name: kind for name in names if (kind := kind_of(name.translate(_AS_ZEROS)))}


def batches_in(ids: Any) -> Any:
    """The part of each ID or path that names its batch, as in plate2_S17. None unless all do."""
    if not _BATCH_IN_A_NAME.search(ids[0]):
        return None
    parts = pd.Series(ids, dtype=object).str.extract(_BATCH_IN_A_NAME, expand=False).str.lower()
    return parts.to_numpy() if parts.notna().all() else None


def names_subjects(name: str) -> bool:
    return Name.SUBJECT.fits(name) or Name.SAMPLE.fits(name)


def is_named_like_a_batch(name: str) -> bool:
    return Name.BATCH.fits(name) and not names_subjects(name)


def may_name_samples(name: str) -> bool:
    return kind_of_column(name) in (Name.ID, Name.SUBJECT, Name.NUMBERING, Name.PERSON)


def positive_class(positive: object, classes: Any, sizes: Any) -> int | None:
    """The place among `classes` of the one that the user named as positive.

    If none was named and there are two classes, it is the cases, as far as the names tell. Failing
    that it is the rarer class, and in a tie the second.
    """
    if positive is not None:
        return place_of_class(positive, classes, "positive")
    if len(sizes) != 2:
        return None
    first, second = map(str, classes[:2])
    return int((_sign(second, first), -sizes[1]) >= (_sign(first, second), -sizes[0]))


def _sign(name: str, other: str) -> int:
    """How much a class sounds like the cases. "Unaffected" does not, beside "affected"."""
    denials = [prefix + plain(other) for prefix in ("un", "a", "in")]
    if Name.NEGATIVE.fits(name) or plain(name).replace("-", "") in denials:
        return -1
    return int(Name.POSITIVE.fits(name))


@lru_cache
def unit_in(label: str) -> str:
    """The unit that a label such as "Raman shift (1/cm)" states, or "" if that is unclear."""
    return _only_one_in(label, _UNIT_SPELLINGS)


@lru_cache
def quantity_in(label: str) -> str:
    return _only_one_in(label, _QUANTITY_SPELLINGS)


def _only_one_in(label: str, spellings: dict[str, str]) -> str:
    as_words = {name: rf"(?<![a-z])({pattern})(?![a-z])" for name, pattern in spellings.items()}
    found = [name for name, pattern in as_words.items() if re.search(pattern, label.lower())]
    return found[0] if len(found) == 1 else ""


def plain(name: str) -> str:
    """A name without its letter case, stray spaces, underscores and final full stop."""
    if name.isascii() and name.isalnum():
        return name.lower()
    words = unicodedata.normalize("NFKC", name).replace("_", " ").split()
    return " ".join(words).casefold().removesuffix(".")


def name_key(name: str) -> str:
    """Like `plain`, but it also gives 1100, 1100.0 and 1100,00 one spelling."""
    if _DECIMAL.fullmatch(name):
        return f"{float(name.replace(',', '.')):.12g}"
    return plain(name)


def match_names(wanted: Iterable[str], names: Iterable[str], source: object) -> dict[str, str]:
    """For each wanted name that is among the `names`, how it is spelled there.

    An exact match comes before one in another letter case.
    """
    asked, known = dict.fromkeys(wanted), dict.fromkeys(names)
    if asked.keys() <= known.keys():
        return {name: name for name in asked}
    spellings: dict[str, list[str]] = {}
    for name in known.keys() - asked.keys():
        spellings.setdefault(name_key(name), []).append(name)
    found = {}
    for name in asked:
        alike = [name] if name in known else spellings.pop(name_key(name), [])
        if len(alike) > 1:
            raise named_twice(source, name)
        if alike:
            found[name] = alike[0]
    return found


def named_twice(source: object, name: str) -> InputError:
    return InputError(f"{source} has more than one column named {name!r}. Rename them.")


def class_key(name: str) -> str:
    """Like `plain`, but it also joins the labels that the reader takes for one class.

    So wild_type in a new batch or in a flag finds a model's wild-type, and 1.0 finds 1.
    """
    return cells.spelling_key(plain(name))


def places_among(
    values: Collection[str], known: Sequence[str], key: Callable[[str], str] = plain
) -> Indices:
    """Each value's place among the `known` categories or classes, or −1 if it is none of them.

    Genotypes such as Aa and AA differ only in case. So another spelling counts only if a value has
    no exact match, and only if just one of the known ones has the same `key`.
    """
    exact = {value: number for number, value in enumerate(known)}
    alike: dict[str, int] = {}
    if any(value not in exact for value in values):
        for number, spelling in enumerate(map(key, known)):
            alike[spelling] = -1 if spelling in alike else number
    found = [exact[value] if value in exact else alike.get(key(value), -1) for value in values]
    return np.array(found, dtype=np.intp)


def place_of_class(asked: object, classes: Any, option: str) -> int:
    """The place among `classes` of the one that the user has named in this option."""
    labels, names = classes.tolist(), list(map(str, classes))
    if asked in labels:  # True equals 1, though they are spelled differently
        return int(labels.index(asked))
    (place,) = places_among([str(asked)], names, class_key)
    if place < 0:
        problem = f"The {option} class {asked!r} is none of the classes: {quoted(names)}."
        raise InputError(problem, **{option: names})
    return int(place)


def count_shared(ours: Iterable[str], theirs: Iterable[str]) -> int:
    return len(set(map(name_key, ours)) & set(map(name_key, theirs)))


def told_apart(names: Sequence[str]) -> list[str]:
    """A name's second use becomes name.1, as in pandas, and no name becomes `column 3`."""
    names = [name or f"column {place + 1}" for place, name in enumerate(names)]
    taken = set(names)
    if len(taken) == len(names):
        return names
    uses = Counter[str]()
    for place, name in enumerate(names):
        while uses[name] and names[place] in taken:
            names[place] = f"{name}.{uses[name]}"
            uses[name] += 1
        uses[name] = max(uses[name], 1)
        taken.add(names[place])
    return names


def as_names(given: Any) -> list[str]:
    """Wherever a caller may give a list of names, a single name will do."""
    return list(map(str, given if pd.api.types.is_list_like(given) else [given]))


def numbered(width: int) -> list[str]:
    return [str(place + 1) for place in range(width)]
