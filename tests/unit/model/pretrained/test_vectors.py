"""Word vectors from text files and from Hugging Face encoders."""

import gzip
import json
import sys

import numpy as np
import pytest

from pgn_fairseq.errors import PgnError
from pgn_fairseq.model.pretrained.vectors import load_vectors

GLOVE = b"the 1 2\n. . . 9 9\nparis 3 4\napple 5 6\nApple 7 8e-1\n. -1 -2\nthe 0 0\n"
FASTTEXT = b"7 2\r\n" + GLOVE.replace(b"\n", b" \r\n") + b"caf\xc3 1 1 \n"


@pytest.mark.parametrize(
    ("name", "content"),
    [("glove.txt", GLOVE), ("bom.txt", b"\xef\xbb\xbf" + GLOVE), ("cc.vec.gz", gzip.compress(FASTTEXT))],
    ids=["glove", "byte-order mark", "gzipped fasttext"],
)
def test_a_word_gets_its_own_vector_or_else_the_lower_case_one(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    vectors, found = load_vectors(str(tmp_path / name), ["Paris", "Apple", "pear", "the", "."])
    np.testing.assert_allclose(vectors, [[3, 4], [7, 0.8], [0, 0], [1, 2], [-1, -2]])
    assert vectors.dtype == np.float32
    assert found.tolist() == [True, True, False, True, True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 1 2\nb 1\n", "line 2: 1 numbers where the vectors have 2"),
        (b"a 1 2\nb 1 2 3\n", "line 2: 3 numbers"),
        (b"b 1 2\na 1 x\n", "line 2: the word is not followed by numbers"),
        (b"a nan 2\n", "line 1: the vector is not finite"),
        (b"\xba\x16O/\x0c\x00\x00", "line 1: .* as text"),
        (b"x 1 2\n", "none of the 1 words"),
        (b"", "is empty"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(PgnError, match=f"v.txt.*{message}"):
        load_vectors(str(tmp_path / "v.txt"), ["a"])


def test_a_cut_download_is_refused(tmp_path):
    (tmp_path / "v.txt.gz").write_bytes(gzip.compress(GLOVE)[:-9])
    with pytest.raises(PgnError, match="cannot be read"):
        load_vectors(str(tmp_path / "v.txt.gz"), ["the"])


@pytest.mark.parametrize("source", ["glove.6B.50d.txt", "./vectors", "a/b/c"])
def test_a_mistyped_path_is_not_looked_up_on_the_hub(source):
    with pytest.raises(PgnError, match="no such file"):
        load_vectors(source, ["the"])


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(PgnError, match=r"\[hf\]"):
        load_vectors(str(tmp_path), ["the"])


def test_code_in_an_encoders_folder_is_not_run(tmp_path):
    pytest.importorskip("transformers", reason="needs the hf extra")
    classes = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "custom", "auto_map": classes}))
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(PgnError, match="custom code"):
        load_vectors(str(tmp_path), ["the"])
    assert not (tmp_path / "ran").exists()


def test_an_encoder_gives_the_mean_embedding_of_a_words_pieces():
    transformers = pytest.importorskip("transformers", reason="needs the hf extra")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        table = (
            transformers.AutoModel.from_pretrained(name).embeddings.word_embeddings.weight.detach().numpy()
        )
        ids = transformers.AutoTokenizer.from_pretrained(name).vocab
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")
    vectors, found = load_vectors(name, ["Paris", "tokenization", "🦜", ""])
    assert found.tolist() == [True, True, False, False]
    np.testing.assert_allclose(vectors[0], table[ids["paris"]])
    np.testing.assert_allclose(vectors[1], (table[ids["token"]] + table[ids["##ization"]]) / 2)
    assert not vectors[2:].any()
