import json
import pickle
import shutil

import numpy as np
import pytest
from places import FIXTURES

from pgn_fairseq.apps.cli import main
from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.tables.reading import read_texts
from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.symbols import EOS, SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import tokenizer_from_settings

VERSION_1 = FIXTURES / "v1"
VERSION_2 = FIXTURES / "v2"
SPLITS = ("train", "valid", "test")
FAIRSEQ_TEXTS = {
    "train.de": "der Hund Rex\nder Hund bellt der\n\n",
    "train.zh-CN": "the dog Rex\nthe dog <n> barks\nthe\n",
    "test.de": "der Wolf <s>\n",
    "test.zh-CN": "the dog\n",
}


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(VERSION_1 / "prepared", tmp_path / "data")


def texts(folder, side):
    assert all(side[index][-1] == EOS and side[index].dtype == np.int64 for index in range(len(side)))
    assert side.sizes.tolist() == [len(side[index]) for index in range(len(side))]
    decode = tokenizer_from_settings(folder.tokenizer_settings).decode
    return [decode([folder.words[id_] for id_ in side[index][:-1]]) for index in range(len(side))]


def read_everything(path):
    folder = PreparedFolder(path)
    folder.pair_counts()
    return [texts(folder, side) for name in SPLITS for side in folder.split(name)]


def test_version_1_gives_the_texts_that_it_was_made_from():
    folder = PreparedFolder(VERSION_1 / "prepared")
    assert tuple(folder.words[:4]) == SPECIAL_WORDS
    assert folder.pair_counts()[folder.words.index("ran")] == 3
    assert folder.counts[folder.words.index("ran")] == 6
    for name, kept in zip(SPLITS, (7, 2, 3), strict=True):
        for side, field in zip(folder.split(name), ("source", "target"), strict=True):
            assert texts(folder, side) == list(read_texts(VERSION_1 / f"{name}.jsonl", field))[:kept]


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_files_of_version_3_are_still_written_byte_for_byte(tmp_path):
    """Checkpoints rely on the tokens staying as they are. If this must change, so must the version."""
    splits = [f"--{name}={FIXTURES}/v3/{name}.jsonl" for name in SPLITS]
    assert main(["prepare", *splits, "--out", str(tmp_path / "data")]) == 0
    assert contents(tmp_path / "data") == contents(FIXTURES / "v3/prepared")


@pytest.mark.parametrize("version", [VERSION_1, VERSION_2], ids=lambda path: path.name)
def test_the_tokenizer_of_an_older_folder_still_gives_its_tokens(version):
    folder = PreparedFolder(version / "prepared")
    encode = tokenizer_from_settings(folder.tokenizer_settings).encode
    for name in SPLITS:
        sources = folder.split(name).source
        stored = [[folder.words[id_] for id_ in sources[index][:-1]] for index in range(len(sources))]
        assert [encode(example.source) for example in folder.examples(name)] == stored


def test_version_2_keeps_all_references():
    folder = PreparedFolder(VERSION_2 / "prepared")
    assert folder.examples("test") == [
        ("Ann ran.\nShe won.", ["Ann won.", "Ann ran\nand won.", "Ann <or> nobody."]),
        ("Bo sat.", [""]),
    ]
    assert texts(folder, folder.split("test").target) == ["Ann won.", ""]
    assert len(folder.examples("train")) == 3


def test_examples_are_the_texts_in_the_order_of_the_ids():
    for name, kept in zip(SPLITS, (7, 2, 3), strict=True):
        sources, targets = (read_texts(VERSION_1 / f"{name}.jsonl", side) for side in ("source", "target"))
        pairs = list(zip(sources, targets, strict=True))[:kept]
        assert PreparedFolder(VERSION_1 / "prepared").examples(name) == [(s, [t]) for s, t in pairs]
        assert PreparedFolder(VERSION_1 / "prepared", "tgt").examples(name) == [(t, [s]) for s, t in pairs]


def test_a_side_can_be_sent_to_a_loader_process():
    side = PreparedFolder(VERSION_1 / "prepared").split("train").source
    assert pickle.loads(pickle.dumps(side))[3].tolist() == side[3].tolist()


def test_an_open_split_outlives_its_folder(copy):
    side = PreparedFolder(copy).split("train").source
    first = side[0].tolist()
    shutil.rmtree(copy)
    assert side[0].tolist() == first


def test_a_newer_version_is_refused(copy):
    manifest = json.loads((copy / "pgn.json").read_text())
    (copy / "pgn.json").write_text(json.dumps({**manifest, "format_version": 4}))
    with pytest.raises(PgnError, match=r"pgn\.json has format version 4.*Upgrade"):
        PreparedFolder(copy)


def test_a_missing_split_gets_the_real_ones(copy):
    with pytest.raises(PgnError, match='no split "dev"; its splits are test, train, valid'):
        PreparedFolder(copy).split("dev")


def test_a_folder_of_something_else(tmp_path):
    for path in (tmp_path, tmp_path / "missing"):
        with pytest.raises(PgnError, match="pgn prepare"):
            PreparedFolder(path)


@pytest.mark.parametrize(
    "name", ["pgn.json", "dict.src.txt", "pair_counts.bin", "train.src-tgt.src.bin", "test.src-tgt.tgt.idx"]
)
@pytest.mark.parametrize("damage", ["removed", "cut", "changed"])
def test_a_damaged_file_is_named(copy, name, damage):
    content = (copy / name).read_bytes()
    if damage == "removed":
        (copy / name).unlink()
    else:
        (copy / name).write_bytes(content[:-4] if damage == "cut" else bytes([content[0] ^ 1]) + content[1:])
    with pytest.raises(PgnError, match=f"{name}.*Prepare the data again"):
        read_everything(copy)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("train.src-tgt.src.bin", lambda content: content[:-4]),
        ("train.src-tgt.src.bin", lambda content: b"\xff\xff\xff\xff" + content[4:]),
        ("train.src-tgt.src.idx", lambda content: content[:-4]),
        ("train.src-tgt.src.idx", lambda content: content[:-1] + b"\x01"),
        ("dict.src.txt", lambda content: content + b"countless\n"),
    ],
)
def test_damage_is_found_without_checksums_too(copy, name, change):
    (copy / "pgn.json").unlink()
    (copy / "pair_counts.bin").unlink()
    (copy / name).write_bytes(change((copy / name).read_bytes()))
    with pytest.raises(PgnError, match=f"{name} is damaged"):
        read_everything(copy)


def test_fairseq_reads_our_folder():
    from fairseq.data import Dictionary, data_utils

    path = VERSION_1 / "prepared"
    ours = PreparedFolder(path)
    dictionary = Dictionary.load(str(path / "dict.src.txt"))
    dataset = data_utils.load_indexed_dataset(str(path / "test.src-tgt.src"), dictionary)
    assert data_utils.infer_language_pair(str(path)) == ["src", "tgt"]
    assert dictionary.symbols == ours.words
    assert [dataset[n].tolist() for n in range(3)] == [
        ours.split("test").source[n].tolist() for n in range(3)
    ]


def fairseq_preprocess(folder, *flags):
    from fairseq import options
    from fairseq_cli import preprocess

    for name, text in FAIRSEQ_TEXTS.items():
        (folder / name).write_text(text)
    paths = ["--trainpref", f"{folder}/train", "--testpref", f"{folder}/test", "--destdir", f"{folder}/data"]
    handlers = list(preprocess.logger.handlers)
    preprocess.main(options.get_preprocessing_parser().parse_args(["-s", "de", *paths, *flags]))
    preprocess.logger.handlers = handlers
    return folder / "data"


@pytest.mark.parametrize("joined", [[], ["--joined-dictionary"]], ids=["apart", "joined"])
@pytest.mark.parametrize(("layout", "test_source"), [("mmap", "der <unk>"), ("raw", "der Wolf <s>")])
def test_we_read_the_folders_of_fairseq_preprocess(tmp_path, joined, layout, test_source):
    path = fairseq_preprocess(tmp_path, "-t", "zh-CN", "--dataset-impl", layout, *joined)
    folder = PreparedFolder(path)
    train = folder.split("train")
    assert texts(folder, train.source) == ["der Hund Rex", "der Hund bellt der", ""]
    assert texts(folder, train.target) == ["the dog Rex", "the dog\nbarks", "the"]
    assert texts(folder, folder.split("test").source)[0].startswith(test_source)
    assert folder.examples("train")[1] == ("der Hund bellt der", ["the dog\nbarks"])
    ids = [folder.words.index(word) for word in ("der", "Rex", "the")]
    assert len(set(folder.words)) == len(folder.words) == len(folder.counts)
    assert folder.counts[ids].tolist() == [3, 2, 3]
    assert folder.pair_counts()[ids].tolist() == [2, 1, 2]

    backwards = PreparedFolder(path, "zh-CN", "de")
    assert texts(backwards, backwards.split("test").source) == ["the dog"]
    with pytest.raises(PgnError, match=r"de-zh-CN.*--source-lang"):
        PreparedFolder(path, "fr")


def test_a_split_may_have_no_targets(tmp_path):
    assert PreparedFolder(fairseq_preprocess(tmp_path, "--only-source")).split("test").target is None
