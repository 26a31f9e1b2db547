"""Images of any size, and `embedding`, with a tiny network of random weights."""

import shutil

import numpy as np
import pytest
from PIL import Image

import ksda
from ksda.inputs.samples import network
from ksda.study.verdict import OVERLAP
from tests.commands import error_from, output_of, table_from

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


def write(folder, seed=0):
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
    with pytest.raises(ValueError, match=r"Sample 0 of X.* must run from 0 to 1"):
        model.predict([image * 9.0 for image in new])


def test_a_folder_read_in_python_gives_the_commands_model(tmp_path):
    output_of("fit", write(tmp_path / "in"), "--effort", "quick", "-o", tmp_path / "model.ksda")
    with pytest.warns(UserWarning, match="images at"):
        data = ksda.read(tmp_path / "in")
    np.testing.assert_array_equal(np.asarray(data.X[0]), images()[0])
    own = ksda.KSDA(effort="quick").fit(data.X, data.y).transform(data.X)
    np.testing.assert_allclose(ksda.load(tmp_path / "model.ksda").transform(data.X), own, atol=1e-9)


def test_a_study_embeds_each_image_once_and_the_model_keeps_no_weights(tiny, tmp_path, monkeypatch):
    counts, parts = [], network._Loaded.parts
    network._load(tiny)
    monkeypatch.setattr(network._Loaded, "parts", lambda s, x: counts.append(len(x)) or parts(s, x))
    path, report = tmp_path / "model.ksda", tmp_path / "report.html"
    said = output_of(
        "fit",
        write(tmp_path / "in"),
        "--embedding",
        tiny,
        "--effort",
        "quick",
        "-o",
        path,
        "--report",
        report,
    )
    assert "separate well" in said
    assert sum(counts) == len(Y)
    assert path.stat().st_size < 2e5 + 8 * 16 * 16 * 3 * len(Y) * 2
    answers = table_from("predict", path, write(tmp_path / "new", 1))
    assert answers["prediction"].tolist() == [name[0] for name in answers["file"]]
    assert "100.0%" in output_of("evaluate", path, tmp_path / "new")
    assert "cannot say which pixels" in error_from(
        "predict", path, tmp_path / "new", "--explain", 1
    )


def test_the_features_are_the_networks_own_on_the_whole_picture(tiny):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    features = quick(embedding=tiny).fit(images(), Y)._features(images()[:2])[0, -40:]
    small = np.asarray(Image.fromarray(images()[0]).resize((28, 28))) / 255
    pixels = torch.tensor((small - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).permute(2, 0, 1)
    output = transformers.AutoModel.from_pretrained(tiny)(
        pixels[None].float(), output_hidden_states=True
    )
    layers = [each[0, 1:].detach().numpy() for each in output.hidden_states[1:]]
    expected = [output.pooler_output[0].detach(), *np.mean(layers, axis=1), layers[0].std(axis=0)]
    np.testing.assert_allclose(features, np.concatenate(expected), atol=1e-5)


def test_an_array_of_grey_images_takes_a_convolutional_network(tmp_path):
    X = np.random.default_rng(0).random((16, 12, 12)) * (0.3 + 0.7 * Y[:, None, None])
    model = quick(embedding=save_network(tmp_path, is_convolutional=True)).fit(X, Y)
    assert model.score(X.reshape(16, -1), Y) == 1
    assert not hasattr(model, "feature_importances_")


def test_a_network_that_moved_or_changed_is_noticed(tiny, tmp_path):
    first, path = shutil.copytree(tiny, tmp_path / "first"), tmp_path / "model.ksda"
    ksda.save(quick(embedding=first).fit(images(), Y), path)
    moved, folder = first.rename(tmp_path / "moved"), write(tmp_path / "new")
    network._load.cache_clear()
    assert "There is no network at" in error_from("predict", path, folder)
    assert len(table_from("predict", path, folder, "--embedding", moved)) == len(Y)
    assert ksda.load(path).set_params(embedding=moved).score(images(1), Y) == 1
    other = save_network(tmp_path / "other", seed=1)
    assert "has other weights" in error_from("predict", path, folder, "--embedding", other)


def test_only_a_network_that_is_asked_for_is_downloaded(tiny, tmp_path, monkeypatch):
    hub, cache, calls = pytest.importorskip("huggingface_hub"), tmp_path / "abc123", []

    def snapshot_download(name, local_files_only, **_):
        calls.append(local_files_only)
        if not cache.exists() and (local_files_only or name != "facebook/dinov2-small"):
            raise OSError("not found")
        return cache if cache.exists() else shutil.copytree(tiny, cache)

    monkeypatch.setattr(hub, "snapshot_download", snapshot_download)
    with pytest.raises(
        ValueError, match="'no/such' is no folder here, and could not be downloaded"
    ):
        quick(embedding="no/such").fit(images(), Y)
    model = quick(embedding="dinov2").fit(images(), Y)
    shutil.rmtree(cache)
    calls.clear()
    with pytest.raises(ValueError, match="hf download facebook/dinov2-small --revision abc123"):
        model.predict(images())
    assert calls == [True]


def test_a_table_has_no_embedding():
    with pytest.raises(ValueError, match="embedding needs images"):
        quick(embedding="dinov2").fit(np.eye(16), Y)


def test_a_weak_result_on_pixels_does_not_blame_the_photographs(tmp_path, monkeypatch):
    monkeypatch.setattr("ksda.study.verdict._how_well", lambda _: OVERLAP)
    said = output_of("fit", write(tmp_path), "--kernel", "linear", "--alpha", 1)
    assert "The pixels alone tell the classes apart only weakly." in said
