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
from conftest import prepare
from demo_corpus import make_pairs
from sentencepiece import sentencepiece_model_pb2

import pgn_fairseq
from pgn_fairseq import PgnError
from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.decoding.backends.checkpoint import Checkpoint
from pgn_fairseq.decoding.export import export
from pgn_fairseq.model.kernels import FastOperators
from pgn_fairseq.model.operators import Operators
from pgn_fairseq.model.pretrained import huggingface
from pgn_fairseq.model.pretrained.huggingface import checked_encoder, fetch
from pgn_fairseq.model.pretrained.trainable import SubwordBatch, TrainableEncoder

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


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "t5"])
def test_in_a_padded_batch_a_trainable_encoder_gives_the_graphs_states_and_plain_gradients(kind):
    saved(kind)
    frozen, model = fetch("encoder")
    texts = [["the", " cats", "\n", "sat"], [" the", " cat", " sat"] * 200, ["\n"]]
    batch = SubwordBatch.of([frozen.subwords(text) for text in texts], 601)
    gradients = []
    for operators in (FastOperators(), Operators()):
        encoder = TrainableEncoder(huggingface.EncoderStates(model), operators).eval()
        states = encoder(batch)
        for row, text in zip(states.detach().numpy(), texts, strict=True):
            assert row[: len(text) + 1] == pytest.approx(frozen.states(text), abs=1e-4)
        trained = [weight for weight in encoder.parameters() if weight.requires_grad]
        gradients.append(torch.autograd.grad(states.sin().mean(), trained))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


def test_only_the_first_layers_are_kept():
    saved("bert")
    assert len(fetch("encoder", 1)[1].encoder.layer) == 1
    with pytest.raises(PgnError, match="fewer than 3 layers"):
        fetch("encoder", 3)


@pytest.mark.usefixtures("cached_kernels")
def test_a_trained_encoder_resumes_exactly_without_its_original_and_decodes_alike_everywhere():
    saved("bert")
    pairs = [(f"the cat has invoice {n}", json.dumps({"invoice": n})) for n in range(40)]
    data = prepare("data", train=pairs[:36], valid=pairs[36:], test=pairs[36:])
    command = f"fairseq-train {data} {TINY} --batch-size 8 --warmup-updates 2 --eval-exact"
    start = "--pretrained-encoder encoder --finetune-encoder --encoder-lr 0.01"
    run(f"{command} {start} --max-update 8 --save-dir straight")
    run(f"{command} {start} --max-update 3 --save-dir run")
    first, original = torch.load("run/checkpoint_last.pt"), fetch("encoder")[0]
    shutil.move("run/checkpoint_last.pt", "first.pt")
    shutil.copy("first.pt", "run/checkpoint_last.pt")
    shutil.rmtree("encoder")
    run(f"{command} --max-update 8 --save-dir run")
    checkpoint = "run/checkpoint_last.pt"
    straight, resumed = torch.load("straight/checkpoint_last.pt"), torch.load(checkpoint)
    torch.testing.assert_close(resumed["model"], straight["model"], rtol=0, atol=0)
    of_network, of_encoder = (group["lr"] for group in resumed["last_optimizer_state"]["param_groups"])
    assert of_encoder / of_network == pytest.approx(0.01 / 0.003)
    for name, weight in resumed["model"].items():
        if name.endswith(("word_embeddings.weight", "query.weight")) and "encoder.states" in name:
            assert weight.equal(first["model"][name]) == ("word_embeddings" in name)

    stored, words = Checkpoint.read(checkpoint), ["the", " cat", " sat"]
    rebuilt = huggingface.rebuilt_encoder("gone", resumed["task_state"]["encoder_config"])
    averaged = TrainableEncoder(huggingface.EncoderStates(rebuilt), Operators()).eval()
    averaged.load_state_dict(
        {name: resumed["model"][f"average_encoder.{name}"] for name in averaged.state_dict()}
    )
    expected = averaged(SubwordBatch.of([stored.encoder.subwords(words)], 4))[0].detach().numpy()
    assert stored.encoder.states(words) == pytest.approx(expected, abs=1e-4)
    assert stored.encoder.states(words) != pytest.approx(original.states(words), abs=0.01)

    sources = [source for source, _ in pairs[36:]]
    outputs = pgn_fairseq.load(checkpoint).generate(sources)
    assert run(f"fairseq-generate {data} --path {checkpoint}").lines("D") == outputs
    export(checkpoint, "model", "fp32")
    assert pgn_fairseq.load("model").generate(sources) == outputs
    assert "in their encoder" in refusal(f"fairseq-generate {data} --path {checkpoint}:first.pt")
    assert "--finetune-encoder" in refusal(f"pgn average {checkpoint} first.pt --output mean.pt")
    run(f"{command} --finetune-from-model {checkpoint} --max-update 1 --save-dir further")


@pytest.mark.parametrize(
    "flags, remedy",
    [
        ("--finetune-encoder", "needs --pretrained-encoder"),
        ("--pretrained-encoder encoder --encoder-lr 0.1", "needs --finetune-encoder"),
        ("--pretrained-encoder encoder --finetune-encoder --optimizer adam", "needs --optimizer pgn_adam"),
    ],
)
def test_a_flag_of_finetuning_that_cannot_work_is_refused(notes, flags, remedy):
    assert remedy in refusal(f"fairseq-train {notes} {TINY} {flags}")


def test_unlabelled_texts_teach_a_small_model_and_never_hold_a_test_source():
    saved("bert")
    pairs = [(f"the cat has invoice {n}", json.dumps({"invoice": n})) for n in range(60)]
    texts = [f"the cat has invoice {n}" for n in range(100, 130)] + [pairs[55][0].upper(), pairs[45][0], ""]
    said, flags = (
        [],
        "--embed-dim 16 --hidden-dim 16 --max-epoch 4 --warmup-updates 2 --lr 0.03 --encoder-layers 1",
    )
    settings = {
        "valid": pairs[40:50],
        "test": pairs[50:],
        "pretrained_encoder": "encoder",
        "tell": said.append,
    }
    model = pgn_fairseq.train(pairs[:40], "run", unlabelled=texts, fairseq_flags=flags, **settings)
    assert any("The encoder is trained too" in line for line in said)
    assert pgn_fairseq.load("run/large").spec.network.finetune_encoder
    assert not model.spec.network.pretrained_encoder
    assert model.generate(["the cat has invoice 777"]) == ['{"invoice": 777}']
    taught = {example.source for example in PreparedFolder("run/small/data").examples("train")}
    assert taught == {source for source, _ in pairs[:40]} | set(texts[:30])
    assert "The two models" in Path("run/report.html").read_text(encoding="utf-8")

    said.clear()
    pgn_fairseq.train(pairs[:40], "run", unlabelled=texts, fairseq_flags=flags, **settings)
    assert not any("$ " in line for line in said)
    shutil.copy("run/run.json", "run/small/run.json")
    with pytest.raises(PgnError, match="holds another run"):
        pgn_fairseq.train(pairs[:40], "run", unlabelled=texts, fairseq_flags=flags, **settings)
    with pytest.raises(PgnError, match="no text that the pairs lack"):
        pgn_fairseq.train(pairs[:40], "run", unlabelled=texts[30:], fairseq_flags=flags, **settings)
