"""With tiny encoders of random weights, made here, so that no network is needed."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import TINY, refusal, run
from demo_corpus import make_pairs

import pgn_fairseq
from pgn_fairseq.backends.export import export
from pgn_fairseq.pretrained.encoder import fetch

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
    own = (
        {"d_kv": 8, "d_ff": 16} if kind == "t5" else {"intermediate_size": 16, "max_position_embeddings": 20}
    )
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **SIZES, **own)).eval()
    model.save_pretrained(folder)
    return model.get_encoder() if kind == "t5" else model


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "t5"])
def test_a_tokens_state_is_the_mean_over_its_pieces_in_a_text_of_any_length(kind):
    model, encoder = saved(kind), fetch("encoder")
    opening = [2] * (kind != "t5")
    with torch.no_grad():
        layers = model(torch.tensor([[*opening, 4, 5, 6, 8, 7, 3]]), output_hidden_states=True).hidden_states
    own = torch.cat([torch.layer_norm(layer[0, len(opening) :], [16]) for layer in layers[1:]], 1).numpy()
    expected = [own[0], own[1:3].mean(0), own[3], 0 * own[0], own[4], 0 * own[0]]
    assert encoder.states(["the", " cats", ",", "\n", "sat"]) == pytest.approx(np.array(expected), abs=1e-4)
    long = encoder.states([" the", " cat", " sat"] * 400)
    assert long.shape == (1201, 32) and long[:-1].std(1) == pytest.approx(1, abs=0.01)
    assert not encoder.states([]).any()


def test_training_keeps_the_states_on_disk_and_what_it_writes_needs_no_encoder(notes):
    saved("bert")
    command = f"fairseq-train {notes} {TINY} --pretrained-encoder encoder --eval-rouge --save-dir run"
    assert "encoding train" in run(f"{command} --max-epoch 1").log
    assert len(list(Path("run/encoder-states").glob("*.f16"))) == 2
    shutil.rmtree("encoder")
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
