"""The names that instruments and pipelines use, where no general rule can tell what they mean.

Each pattern is meant for `fullmatch`.
"""

import re


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.I | re.S)


# Reads that a counter assigned to no gene: HTSeq, STAR, featureCounts and HUMAnN.
COUNTER_SUMMARY = _any_of(
    r"(X?__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|X?__ambiguous",
    r"N_(unmapped|multimapping|noFeature|ambiguous)|Unassigned_[a-z_]+",
    r"(?-i:UNMAPPED|UNINTEGRATED|UNGROUPED)(\|.*)?",
)
# What CellProfiler and its kin record of where a sample came from.
ORIGIN = _any_of(
    r"(Image_)?(Metadata|FileName|PathName|ExecutionTime|ModuleError)_.*",
    r"(Image|Object|Table)Number|(.*_)?Number_Object_Number|(Image_)?(?-i:Group_(Index|Number))",
)

# The column of the features' names, in a table with a sample in each column.
FEATURE_NAMES = _any_of(
    r"(otu|asv|feature|gene|probe|transcript|ensembl)[ _.-]?(id|name|symbol)|id_ref|otu|asv"
)
# The column in which QIIME gives each taxon's lineage.
LINEAGE_COLUMN = _any_of(r"taxonomy|consensus ?lineage")
# Columns of numbers in a turned table that describe a feature.
ANNOTATION = _any_of(
    r"(row |average )?(m/?z(med|min|max)?|rt(med|min|max)?|retention[ _.]?time|mass)( ?\(.*\))?",
    r"((gene|effective|sequence|protein)[ _.]?)?length|start|end|chr(omosome)?|strand|entrez.*",
    r"(row|alignment|(ncbi_)?tax)[ _.]?id|npeaks|n\.(proteotypic\.)?sequences",
    r"([a-z]{1,2}\.)?[pq][ _.-]?value|fold|tstat|(total )?score|fill %|s/n average|description",
    r"only identified by site",
)
# What stands above the columns that summarise a class's samples, in MS-DIAL.
CLASS_SUMMARY = _any_of(r"average|stdev")
# Columns that mark a protein as a decoy or a contaminant, and the names that do so themselves.
DECOY_COLUMN = _any_of(r"([a-z]{1,2}\.)?(is[ _.]?)?(reverse|decoy|(potential[ _.])?contaminant)")
DECOY_NAME = _any_of(r"(?-i:REV__|CON__|rev_sp\||rev_tr\||DECOY_|contam_|Cont_|cRAP[-_]).*")

# In a table with a row for each measurement: what was measured, when or where, and the result.
MEASURED = _any_of(
    r"([a-z]{1,2}\.)?(assay|analyte|gene|protein|peptide|precursor|metabolite|lipid|molecule|"
    r"compound|feature|variable|marker|probe|transcript|taxon|otu|asv|target|detector|entrez)"
    r"[ _.-]?(id|name|symbol|group|gene)?s?"
)
TIME = _any_of(
    r"(t|ts|(date|elapsed)?[ _.-]?time[ _.-]?(stamp|step|point)?|date|sec(ond)?s?|ms|min(ute)?s?|"
    r"hours?|days?|frame|step|tick|cycle|rt|retention[ _.-]?time)([ _.(\[/-].*)?"
)
SPECTRAL = _any_of(
    r"(wave[ _.-]?(length|number)s?|wl|wn|lambda|nm|cm-1|((raman|chemical)[ _.-]?)?shift|ppm|"
    r"freq(uency)?|hz|energy|2?theta)([ _.(\[/-].*)?"
)
VALUE = _any_of(
    r"(.*[ _.])?(value|npx|area|intensity|quantity|abundance|counts?|expression|c[tq]|"
    r"conc(entration)?|tpm|result)"
)
