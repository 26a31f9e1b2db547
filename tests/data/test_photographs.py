"""Images of any size, and `embedding`, with tiny networks of random weights."""

import json
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

import ksda
from ksda.study.verdict import Grade
from tests.commands import error_from, output_of, table_from
from tests.corpus import CASES, assert_mentions, read

Y = np.arange(16) % 2


def images(seed=0):
    """Reddish or greenish noise, in many sizes."""
    random = np.random.default_rng(seed)
    sizes = random.integers(20, 90, (len(Y), 2))
    tints = [(255, 120, 120), (120, 255, 120)]
    return [
        random.integers(tints[y], size=(*s, 3), dtype=np.uint8)
        for s, y in zip(sizes, Y, strict=True)
    ]


def write_images(folder, seed=0):
    for number, image in enumerate(images(seed)):
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / "ab"[number % 2] / f"{number}.png")
    return folder


def save_network(folder, seed=0, is_convolutional=False):
    transformers = pytest.importorskip("transformers", reason='needs the "photos" extra')
    transformers.set_seed(seed)
    config = transformers.Dinov2Config(hidden_size=8, num_hidden_layers=3, num_attention_heads=1)
    if is_convolutional:
        config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 6, 8], depths=[1] * 3)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"crop_size": {"height": 28, "width": 28}}')
    return folder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_network(tmp_path_factory.mktemp("network"))


def quick(**given):
    return ksda.KDA(effort="quick", **given)


def test_a_list_of_images_of_any_size_and_scale_is_fitted():
    model, new = quick().fit(images(), Y), images(1)
    assert model.structure_ == "image"
    assert model.score(new, Y) == 1
    assert model.score([image / 255 for image in new], Y) == 1
    with pytest.raises(ValueError, match="0 to 1"):
        model.predict([image * 9.0 for image in new])


def test_a_folder_read_in_python_gives_the_commands_model(tmp_path):
    output_of(
        "fit", write_images(tmp_path / "in"), "--effort", "quick", "-o", tmp_path / "model.ksda"
    )
    with pytest.warns(UserWarning, match="images"):
        data = ksda.read(tmp_path / "in")
    np.testing.assert_array_equal(np.asarray(data.X[0]), images()[0])
    own = ksda.KSDA(effort="quick").fit(data.X, data.y).transform(data.X)
    np.testing.assert_allclose(ksda.load(tmp_path / "model.ksda").transform(data.X), own, atol=1e-9)


@pytest.fixture
def watch():
    """Calls a function with the output of every module of a network, and its input."""
    torch, handles = pytest.importorskip("torch"), []

    def add(function):
        def hook(module, given, output):
            function(type(module).__name__, given, output)

        handles.append(torch.nn.modules.module.register_module_forward_hook(hook))

    yield add
    for handle in handles:
        handle.remove()


@pytest.fixture
def shown(watch):
    """The pictures that the tiny network has been shown."""
    pictures = []
    watch(
        lambda name, given, _: name == "Dinov2PatchEmbeddings" and pictures.extend(given[0].numpy())
    )
    return pictures


def test_a_study_embeds_each_image_once_and_the_model_keeps_no_weights(tiny, tmp_path, shown):
    path, report = tmp_path / "model.ksda", tmp_path / "report.html"
    flags = ["--embedding", tiny, "--effort", "quick", "-o", path, "--report", report, "--json"]
    assert json.loads(output_of("fit", write_images(tmp_path / "in"), *flags))["separation_found"]
    assert len(Y) <= len(shown) <= len(Y) + 2  # a test pattern may be shown too
    assert path.stat().st_size < 2e5 + 8 * 16 * 16 * 3 * len(Y) * 2
    answers = table_from("predict", path, write_images(tmp_path / "new", 1))
    assert answers["prediction"].tolist() == [name[0] for name in answers["file"]]
    assert "100.0%" in output_of("evaluate", path, tmp_path / "new")
    assert "pixels" in error_from("predict", path, tmp_path / "new", "--explain", 1)


def test_the_network_is_shown_the_whole_picture_in_its_own_colours(tiny, shown):
    quick(embedding=tiny).fit(images(), Y)
    small = np.asarray(Image.fromarray(images()[0]).resize((28, 28))) / 255
    expected = np.moveaxis((small - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], 2, 0)
    assert any(np.allclose(picture, expected, atol=1e-5) for picture in shown)


def shuffle_places(name, _, output):
    if name == "SwinModel":
        output.last_hidden_state = output.last_hidden_state.roll(1, 1)


def spoil_registers(name, _, output):
    if name == "Dinov2WithRegistersModel":
        for layer in (output.last_hidden_state, *(output.hidden_states or ())):
            layer[:, 1:5] += 9


SMALL = {"hidden_size": 8, "num_hidden_layers": 3, "num_attention_heads": 1, "image_size": 28}


@pytest.mark.parametrize(
    ("kind", "settings", "disturb"),
    [
        (
            "SwinConfig",
            {
                "embed_dim": 4,
                "depths": [1, 1],
                "num_heads": [1, 1],
                "image_size": 28,
                "window_size": 2,
            },
            shuffle_places,
        ),
        ("Dinov2WithRegistersConfig", SMALL, spoil_registers),
        ("ViTMAEConfig", SMALL | {"patch_size": 7, "intermediate_size": 8}, lambda *_: None),
    ],
    ids=["no class token", "registers", "random masks"],
)
def test_another_kind_of_network_is_pooled_in_its_own_way_or_refused(
    kind, settings, disturb, tmp_path, watch
):
    """What such a network's own pooling ignores must make no difference."""
    transformers = pytest.importorskip("transformers")
    network = transformers.AutoModel.from_config(getattr(transformers, kind)(**settings))
    network.save_pretrained(save_network(tmp_path))
    try:
        model = quick(embedding=tmp_path).fit(images(), Y)
    except ValueError as refusal:
        assert_mentions(str(refusal), network.config.model_type, "dinov2")
        return
    expected = model.transform(images(1))
    watch(disturb)
    np.testing.assert_allclose(model.transform(images(1)), expected, atol=1e-4)


def test_a_network_without_its_preprocessors_settings_is_refused(tmp_path):
    (save_network(tmp_path) / "preprocessor_config.json").unlink()
    with pytest.raises(ValueError, match="preprocessor"):
        quick(embedding=tmp_path).fit(images(), Y)


def test_a_model_keeps_the_preprocessing_that_it_was_fitted_with(tiny, tmp_path):
    model = quick(embedding=tiny).fit(images(), Y)
    expected, moved = model.transform(images(1)), shutil.copytree(tiny, tmp_path / "moved")
    (moved / "preprocessor_config.json").unlink()
    try:
        np.testing.assert_allclose(
            model.set_params(embedding=moved).transform(images(1)), expected, atol=1e-5
        )
    except ValueError as refusal:
        assert_mentions(str(refusal), "preprocessor")


@pytest.mark.parametrize(
    "names", [["float_0.98", "float_1.02"], ["float_1000"], ["signed16"]], ids=str
)
def test_real_and_signed_images_get_one_scale_which_the_model_keeps(names, tiny, tmp_path, shown):
    pictures = [tifffile.imread(CASES / "formats" / f"{name}.tif") for name in names]
    for n in range(12):
        picture = pictures[n % len(pictures)]
        (folder := tmp_path / "in" / "ab"[n // 6]).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(
            folder / f"{n:02}.tif", (np.roll(picture, n) / (1 + n // 6)).astype(picture.dtype)
        )
    data = read(tmp_path / "in")
    model = quick(embedding=tiny).fit(data.X, data.y)
    shown.clear()
    expected = model.transform(data.X)
    contrasts = np.array([picture[0].std() for picture in shown[-12:]])
    assert contrasts[:6].min() > 0.3
    np.testing.assert_allclose(contrasts, contrasts[0] * np.repeat([1, 0.5], 6), rtol=0.2)
    np.testing.assert_allclose(model.transform(read(tmp_path / "in/b").X), expected[6:], atol=1e-4)


def test_an_array_of_grey_images_takes_a_convolutional_network(tmp_path):
    X = np.random.default_rng(0).random((16, 12, 12)) * (0.3 + 0.7 * Y[:, None, None])
    model = quick(embedding=save_network(tmp_path, is_convolutional=True)).fit(X, Y)
    assert model.score(X.reshape(16, -1), Y) == 1
    assert not hasattr(model, "feature_importances_")


def test_a_network_that_moved_or_changed_is_noticed(tiny, tmp_path):
    first, path = shutil.copytree(tiny, tmp_path / "first"), tmp_path / "model.ksda"
    ksda.save(quick(embedding=first).fit(images(), Y), path)
    moved, folder = first.rename(tmp_path / "moved"), write_images(tmp_path / "new")
    quick(embedding=tiny).fit(images(), Y)  # so that the first is no longer in memory
    assert "--embedding" in error_from("predict", path, folder)
    assert len(table_from("predict", path, folder, "--embedding", moved)) == len(Y)
    assert ksda.load(path).set_params(embedding=moved).score(images(1), Y) == 1
    other = save_network(tmp_path / "other", seed=1)
    assert "weights" in error_from("predict", path, folder, "--embedding", other)


def test_only_a_network_that_is_asked_for_is_downloaded(tiny, tmp_path, monkeypatch):
    hub, cache, calls = pytest.importorskip("huggingface_hub"), tmp_path / "abc123", []

    def snapshot_download(name, local_files_only, **_):
        calls.append(local_files_only)
        if not cache.exists() and (local_files_only or name != "facebook/dinov2-small"):
            raise OSError("not found")
        return cache if cache.exists() else shutil.copytree(tiny, cache)

    monkeypatch.setattr(hub, "snapshot_download", snapshot_download)
    with pytest.raises(ValueError, match="no/such"):
        quick(embedding="no/such").fit(images(), Y)
    model = quick(embedding="dinov2").fit(images(), Y)
    shutil.rmtree(cache)
    calls.clear()
    with pytest.raises(ValueError, match="hf download facebook/dinov2-small --revision abc123"):
        model.predict(images())
    assert calls == [True]


def test_a_table_has_no_embedding():
    with pytest.raises(ValueError, match=r"embedding.*images"):
        quick(embedding="dinov2").fit(np.eye(16), Y)


def test_a_weak_result_on_pixels_does_not_blame_the_photographs(tmp_path, monkeypatch):
    monkeypatch.setattr("ksda.study.verdict._how_well", lambda _: Grade.OVERLAP)
    said = output_of("fit", write_images(tmp_path), "--kernel", "linear", "--alpha", 1)
    assert "The pixels alone tell the classes apart only weakly." in said


@pytest.mark.usefixtures("empty_pdfs")
def test_a_networks_folder_is_published_by_its_base_name(tiny, tmp_path):
    out, flags = tmp_path / "out", ["--embedding", tiny, "--effort", "quick", "--json"]
    folder = write_images(tmp_path / "in")
    printed = output_of("fit", folder, *flags, "--export", out, "--report", out / "page.html")
    methods, page = ((out / name).read_text("utf-8") for name in ("methods.txt", "page.html"))
    assert f"pretrained network {tiny.name}." in methods
    assert str(tiny.parent) not in printed + methods + page
