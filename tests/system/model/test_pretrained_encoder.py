"""With tiny encoders of random weights, made here, so that no network is needed."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch
from commands import TINY, refusal, run
from demo_corpus import make_pairs
from sentencepiece import sentencepiece_model_pb2

import pgn_fairseq
from pgn_fairseq import PgnError
from pgn_fairseq.decoding.export import export
from pgn_fairseq.model.pretrained import huggingface
from pgn_fairseq.model.pretrained.huggingface import checked_encoder, fetch

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.usefixtures("scratch")

PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "the", "cat", "##s", "sat", ",", "has", "invoice"]
SIZES = {"vocab_size": len(PIECES), "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def saved(kind, folder="encoder"):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    tokenizer = Tokenizer(models.WordPiece({piece: n for n, piece in enumerate(PIECES)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    template = "$A [SEP]" if kind == "t5" else "[CLS] $A [SEP]"
    tokenizer.post_processor = processors.TemplateProcessing(
        template, special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    )
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="[UNK]").save_pretrained(
        folder
    )
    of_kind = (
        {"d_kv": 8, "d_ff": 16} if kind == "t5" else {"intermediate_size": 16, "max_position_embeddings": 20}
    )
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, **SIZES, **of_kind)
    ).eval()
    model.save_pretrained(folder)
    return model.get_encoder() if kind == "t5" else model


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "t5"])
def test_a_tokens_state_is_the_mean_over_its_pieces_in_a_text_of_any_length(kind):
    model, encoder = saved(kind), fetch("encoder")[0]
    opening = [2] * (kind != "t5")
    with torch.no_grad():
        layers = model(torch.tensor([[*opening, 4, 5, 6, 8, 7, 3]]), output_hidden_states=True).hidden_states
    by_piece = torch.cat(
        [torch.layer_norm(layer[0, len(opening) :], [16]) for layer in layers[1:]], 1
    ).numpy()
    expected = [
        by_piece[0],
        by_piece[1:3].mean(0),
        by_piece[3],
        0 * by_piece[0],
        by_piece[4],
        0 * by_piece[0],
    ]
    assert encoder.states(["the", " cats", ",", "\n", "sat"]) == pytest.approx(np.array(expected), abs=1e-4)
    long = encoder.states([" the", " cat", " sat"] * 400)
    assert long.shape == (1201, 32) and long[:-1].std(1) == pytest.approx(1, abs=0.01)
    assert not encoder.states([]).any()


def test_the_states_stay_on_disk_until_training_ends_and_what_it_writes_needs_no_encoder(notes):
    saved("bert")
    command = f"fairseq-train {notes} {TINY} --pretrained-encoder encoder --eval-rouge --save-dir run"
    assert "encoding train" in run(f"{command} --max-epoch 1").log
    assert not Path("run/encoder-states").exists()
    shutil.rmtree("encoder")
    assert "diverged" in refusal(f"{command} --max-epoch 2 --lr 1e38")
    assert len(list(Path("run/encoder-states").glob("*.f16"))) == 2
    resumed = run(f"{command} --max-epoch 2")
    assert resumed.logged("train", "num_updates") == [10] and "encoding" not in resumed.log

    checkpoint, sources = "run/checkpoint_last.pt", [source for source, _ in make_pairs(21, 2)]
    outputs = pgn_fairseq.load(checkpoint).generate(sources, max_len_b=9)
    assert run(f"fairseq-generate {notes} --path {checkpoint} --max-len-b 9").lines("D") == outputs
    export(checkpoint, "model", "fp32")
    assert pgn_fairseq.load("model").generate(sources, max_len_b=9) == outputs
    assert "tokenizers" in Path("model/requirements.txt").read_text()


def test_a_name_that_cannot_be_had_is_refused_before_training(notes):
    Path("empty").mkdir()
    message = refusal(f"fairseq-train {notes} {TINY} --pretrained-encoder empty")
    assert "empty is not" in message and "Check the name and the network" in message
    assert not list(Path().rglob("*.pt"))


def change_config(**changes):
    file = Path("encoder/config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 3}, "lacks 16 of the weights .* would be random"),
        ({"intermediate_size": 32}, "lacks 6 of the weights"),
        ({"vocab_size": 40_000_000}, "640 million weights, .* at most 2 GiB"),
    ],
    ids=["missing", "of another shape", "too many"],
)
def test_weights_that_cannot_serve_are_refused(changes, message):
    saved("bert")
    change_config(**changes)
    with pytest.raises(PgnError, match=message):
        checked_encoder("encoder")


def test_a_folder_without_a_tokenizer_is_refused():
    saved("bert").save_pretrained("bare")
    with pytest.raises(PgnError, match="tokenizer"):
        checked_encoder("bare")


@pytest.mark.parametrize(("kind", "partial_class"), [("t5", "T5EncoderModel"), ("bert", "BertForMaskedLM")])
def test_a_model_that_was_saved_without_its_decoder_or_pooler_gives_the_same_states(kind, partial_class):
    saved(kind)
    expected = fetch("encoder")[0].states(["the", " cat"])
    shutil.copytree("encoder", "partial")
    getattr(transformers, partial_class).from_pretrained("encoder").save_pretrained("partial")
    assert fetch("partial")[0].states(["the", " cat"]) == pytest.approx(expected, abs=1e-5)


def test_a_cached_encoder_is_read_without_asking_the_hub(monkeypatch):
    import huggingface_hub

    entry, commit = Path("cache/models--made--up"), "0" * 40
    saved("bert", entry / "snapshots" / commit)
    (entry / "refs").mkdir()
    (entry / "refs/main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(entry.parent.absolute()))
    for name in ("getaddrinfo", "create_connection"):
        monkeypatch.setattr(f"socket.{name}", lambda *_, **__: pytest.fail("the network was asked"))
    assert huggingface.load_encoder("made/up")[0].config.model_type == "bert"


def test_a_leading_control_character_shifts_no_state():
    from tokenizers import Tokenizer, normalizers

    saved("bert")
    encoder = fetch("encoder")[0]
    # This is how a tokenizer that was converted from SentencePiece drops characters.
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the cat sat"]), model_prefix="pieces", model_type="char", minloglevel=2
    )
    rules = sentencepiece_model_pb2.ModelProto.FromString(Path("pieces.model").read_bytes()).normalizer_spec
    tokenizer = Tokenizer.from_buffer(encoder.tokenizer)
    tokenizer.normalizer = normalizers.Precompiled(rules.precompiled_charsmap)
    encoder = replace(encoder, tokenizer=tokenizer.to_str().encode())
    expected = encoder.states(["the", " cat", ",", " sat"])
    assert encoder.states(["\x01", "the", " cat", ",", " sat"])[1:] == pytest.approx(expected)
