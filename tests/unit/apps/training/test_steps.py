"""What a run does, skips and refuses. The data is really prepared; the slow steps only leave a mark."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from demo_corpus import make_pairs
from places import FIXTURES

from pgn_fairseq.apps import training
from pgn_fairseq.apps.cli import parse_arguments
from pgn_fairseq.apps.training import choices
from pgn_fairseq.apps.training.api import as_paths
from pgn_fairseq.apps.training.choices import ENGLISH_ENCODER, MULTILINGUAL_ENCODER, job_flags
from pgn_fairseq.apps.training.fairseq_process import by_name
from pgn_fairseq.apps.training.run_folder import RunFolder
from pgn_fairseq.data.corpus.files import PREPARED
from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.preparing.prepare import PrepareConfig
from pgn_fairseq.decoding.backends import exported
from pgn_fairseq.errors import PgnError
from pgn_fairseq.manifest import checksum, write_manifest

PAIRS = make_pairs(40, 0)
EVERYTHING = ["fairseq", "tune", "export", "report"]


def write_checkpoint(path, weights):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo("weights"), weights)


class Workshop:
    def __init__(self, monkeypatch):
        self.done, self.said, self.stop_at, self.minutes = [], [], None, 60
        monkeypatch.setattr(training, "run_fairseq", self._fairseq)
        monkeypatch.setattr(training._Steps, "tune", lambda s: self._tune(s.run))
        monkeypatch.setattr(training._Steps, "export", lambda s, *_: self._export(s.run))
        monkeypatch.setattr(training._Steps, "report", lambda s: self._report(s.run))
        monkeypatch.setattr(choices, "_fetch", lambda name: None)
        monkeypatch.setattr(choices, "_finetuning_minutes", lambda *_: self.minutes)

    def train(self, pairs=PAIRS, flags="", encoder="none", held_out=None, **config):
        self.done, self.said = [], []
        splits = {"train": pairs, **(held_out or {})}
        paths = {name: as_paths(split, Path(f"{name}.jsonl")) for name, split in splits.items()}
        self.run = training.train(
            paths, Path("run"), PrepareConfig(**config), encoder, flags.split(), self.said.append
        )
        return self.done

    def _fairseq(self, run, flags, log):
        self.added = " ".join(job_flags(run.record.job, by_name(flags), run.record.metric))
        self.resumed = run.last.exists()
        run.checkpoints.mkdir(exist_ok=True)
        for path in (run.checkpoints / "checkpoint_best.pt", run.last):
            if path == run.last and self.stop_at == "last checkpoint":
                self._mark("last checkpoint")
            write_checkpoint(path, by_name(flags).get("--max-epoch", "1"))
        self._mark("fairseq")

    def _tune(self, run):
        self._mark("tune")
        shutil.copyfile(run.best, run.tuned)

    def _export(self, run):
        self._mark("export")
        run.model.mkdir(exist_ok=True)
        (run.model / exported.EXPORTED.manifest).unlink(missing_ok=True)
        (run.model / exported.STEP).write_bytes(run.tuned.read_bytes())
        write_manifest(run.model, exported.EXPORTED)

    def _report(self, run):
        self._mark("report")
        run.report.write_text("<html></html>\n")

    def _mark(self, step):
        if step == self.stop_at:
            self.stop_at = None
            raise KeyboardInterrupt
        self.done.append(step)


@pytest.fixture
def shop(scratch, monkeypatch):
    return Workshop(monkeypatch)


def contents():
    return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}


@pytest.mark.parametrize("step", EVERYTHING)
def test_a_stopped_run_carries_on_at_that_step_and_a_finished_one_does_nothing(shop, step):
    shop.stop_at = step
    with pytest.raises(KeyboardInterrupt):
        shop.train(flags="--lr 0.1")
    assert shop.train(flags="--lr 0.1") == EVERYTHING[EVERYTHING.index(step) :]
    assert shop.train(flags="--lr=0.1") == []


def test_only_what_is_missing_or_outdated_is_made_again(shop):
    shop.train()
    assert shop.train(flags="--max-epoch 2") == EVERYTHING
    shop.run.report.unlink()
    shutil.rmtree("run/data")
    shutil.rmtree("run/checkpoints")
    assert shop.train(flags="--max-epoch 2") == ["report"]
    assert len(PreparedFolder("run/data").examples("test")) == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pairs": [*PAIRS[:-1], (PAIRS[-1][0], "mended")]}, "not those that run was trained on"),
        ({"lowercase": True}, "not those that run was trained on"),
        ({"encoder": "some/other"}, "started with --pretrained-encoder none"),
        ({"flags": "--lr 0.1"}, "--lr changed nothing"),
        ({"flags": "--save-dir elsewhere"}, "cannot pass on --save-dir"),
        ({"flags": "pairs.csv"}, "Put files before --"),
    ],
)
def test_a_change_that_cannot_apply_is_refused_and_nothing_is_touched(shop, change, cause):
    shop.train()
    before = contents()
    with pytest.raises(PgnError, match=cause):
        shop.train(**change)
    assert contents() == before


def test_a_folder_of_another_program_or_of_a_running_command_is_refused(shop):
    with RunFolder(Path("run")).claimed(), pytest.raises(PgnError, match="is at work"):
        shop.train()
    Path("run/run.json").unlink()
    Path("run/checkpoint_best.pt").write_text("precious")
    with pytest.raises(PgnError, match=r"checkpoint_best\.pt, which `pgn train` did not write"):
        shop.train()
    Path("run/run.json").write_text("{}")
    with pytest.raises(PgnError, match="another program's"):
        shop.train()
    assert Path("run/checkpoint_best.pt").read_text() == "precious"


def test_a_run_stopped_within_its_first_save_carries_on_from_what_was_saved(shop):
    shop.stop_at = "last checkpoint"
    with pytest.raises(KeyboardInterrupt):
        shop.train()
    assert (shop.train(), shop.resumed) == (EVERYTHING, True)


def test_flags_that_a_killed_command_trained_with_are_not_refused_as_idle(shop):
    shop.train()
    record = Path("run/run.json").read_bytes()
    shop.train(flags="--max-epoch 2 --lr 0.1")
    Path("run/run.json").write_bytes(record)
    assert shop.train(flags="--max-epoch 2 --lr 0.1") == EVERYTHING
    assert shop.train(flags="--max-epoch 2 --lr 0.1") == []


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("cut")], ids=["gone", "cut"])
@pytest.mark.parametrize(
    ("name", "redone"),
    [
        ("model/step.onnx", ["export"]),
        ("model/export.json", ["export"]),
        ("checkpoint_best.pt", ["tune"]),
        ("report.html", ["report"]),
        ("data/test.target.txt", []),
        ("data/pgn.json", []),
    ],
)
def test_a_damaged_product_is_made_again(shop, name, redone, harm):
    shop.train()
    before = contents()
    harm(Path("run", name))
    assert shop.train() == redone
    assert before.items() <= contents().items()


def test_damaged_checkpoints_of_fairseq_give_way_to_whole_ones(shop):
    shop.train()
    for path in Path("run/checkpoints").iterdir():
        path.write_text("cut")
    assert shop.train() == []
    assert (shop.train(flags="--max-epoch 2"), shop.resumed) == (EVERYTHING, True)


def test_what_a_killed_check_of_the_data_left_is_no_obstacle(shop):
    shop.train()
    Path("run/.data-again").mkdir()
    Path("run/.data-again/dict.src.txt").touch()
    assert shop.train() == []


def test_a_run_of_the_previous_release_keeps_its_data_and_its_metric_and_refuses_other_pairs(shop):
    shutil.copytree(FIXTURES / "v2/prepared", "run/data")
    Path("run/checkpoints").mkdir()
    write_checkpoint("run/checkpoints/checkpoint_last.pt", "0")
    record = {"format_version": 1, "data": checksum(Path("run/data", PREPARED.manifest)), "finished": False}
    Path("run/run.json").write_text(json.dumps(record))
    held_out = {name: FIXTURES / f"v2/{name}.jsonl" for name in ("valid", "test")}
    rows = list(map(json.loads, (FIXTURES / "v2/train.jsonl").read_text(encoding="utf-8").splitlines()))
    assert (shop.train(rows, held_out=held_out), shop.added) == (EVERYTHING, "")
    assert checksum(Path("run/data", PREPARED.manifest)) == record["data"]

    mended = [*rows[:-1], {name: f"{text} x" for name, text in rows[-1].items()}]
    for change in (
        {"pairs": mended},
        {"pairs": rows[:-1]},
        {"lowercase": True},
        {"held_out": {"valid": held_out["valid"]}},
        {"held_out": held_out | {"test": rows}},
    ):
        with pytest.raises(PgnError, match="not those that run was trained on"):
            shop.train(**{"pairs": rows, "held_out": held_out} | change)


@pytest.mark.parametrize(
    ("flags", "added", "told"),
    [
        ("", "--job exact --eval-exact", "exact, since the targets are JSON objects"),
        ("--job translation", "--eval-bleu", "translation, since --job says so"),
        ("--job=summary", "--eval-rouge --best-checkpoint-metric rouge2L", "summary"),
        ("--eval-bleu", "--job exact", "exact"),
        ("--best-checkpoint-metric loss", "--job exact", "exact"),
        ("--disable-validation", "--job exact", "exact"),
    ],
)
def test_the_jobs_metric_picks_the_best_checkpoint_unless_the_flags_choose(shop, flags, added, told):
    shop.train([(source, json.dumps({"note": target})) for source, target in PAIRS], flags)
    assert shop.added == added
    assert any(line.startswith(f"The job is {told}") for line in shop.said)


def numbered(*sources):
    return [(f"{sources[n % len(sources)]} {n}", "a") for n in range(60)]


@pytest.mark.parametrize(
    ("pairs", "flags", "encoder"),
    [
        (PAIRS, "", ENGLISH_ENCODER),
        (numbered("RED RUNNING SHOES", "Cheap flights", "WEATHER TODAY"), "", ENGLISH_ENCODER),
        (numbered("Der Hund schläft im Garten."), "", MULTILINGUAL_ENCODER),
        (numbered("王小明已经同意参加会议。"), "", MULTILINGUAL_ENCODER),
        (
            PAIRS + numbered("La réunion est reportée à vendredi, car personne ne peut venir."),
            "",
            MULTILINGUAL_ENCODER,
        ),
        (numbered("K n i e f a l l ACC PL"), "", None),
        (PAIRS, "--arch pgn_gru_paper", None),
        (PAIRS, "--finetune-from-model base.pt", None),
    ],
)
def test_few_pairs_get_the_encoder_of_their_language(shop, pairs, flags, encoder):
    shop.train(pairs, flags, "auto")
    assert shop.run.record.encoder == encoder
    assert any(f"pretrained encoder {encoder}" in line for line in shop.said) == bool(encoder)


@pytest.mark.parametrize(
    "minutes, flags, finetunes, reason",
    [
        (19, "", True, "trained too, which gives a better model in about 19 minute"),
        (21, "", False, "would take about 21 minutes"),
        (1, "--job translation", False, "not known to help"),
        (1, "--no-finetune-encoder", False, ""),
    ],
)
def test_the_encoder_is_trained_where_that_pays_and_is_quick_enough(shop, minutes, flags, finetunes, reason):
    shop.minutes = minutes
    shop.train(encoder="auto", flags=flags)
    assert shop.run.record.encoder == (choices.TRAINED_ENGLISH_ENCODER if finetunes else ENGLISH_ENCODER)
    assert shop.run.record.encoder_flags == ["--finetune-encoder", "--encoder-layers", "6"] * finetunes
    assert reason in "".join(shop.said)


def test_a_speller_gets_no_encoder_and_is_judged_by_its_loss(shop):
    shop.train(
        [(f"we see {n} of them tmrw", f"we see {n} of them tomorrow") for n in range(40)], encoder="auto"
    )
    assert shop.run.record.encoder is None
    assert shop.added == "--job exact --eval-exact --best-checkpoint-metric nll_loss"


def test_many_pairs_get_no_encoder(shop, monkeypatch):
    monkeypatch.setattr(choices, "FEW_PAIRS", 36)
    shop.train(encoder="auto")
    assert shop.run.record.encoder is None


def test_a_run_that_could_not_have_its_encoder_says_why_and_stays_without(shop, monkeypatch):
    def fail(name):
        raise PgnError("there is no network.")

    with monkeypatch.context() as offline:
        offline.setattr(choices, "_fetch", fail)
        assert shop.train(encoder="auto") == EVERYTHING
    assert "Training without it: there is no network." in shop.said
    shop.train(flags="--max-epoch 2", encoder="auto")
    assert shop.run.record.encoder is None


def test_a_path_pairs_dicts_and_a_data_frame_are_the_same_data(shop):
    pandas = pytest.importorskip("pandas")
    pairs = [*PAIRS, ('王, "x"\n=1', "null"), ("no target", None)]
    frame = pandas.DataFrame(pairs, columns=["article", "summary"])
    frame.to_csv("pairs.csv", index=False)
    assert shop.train(Path("pairs.csv")) == EVERYTHING
    dicts = [{"source": source, "target": target} for source, target in pairs]
    for same in (["pairs.csv"], pairs, iter(pairs), dicts, frame, pandas.DataFrame(pairs)):
        assert shop.train(same) == []


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        ([], "no pairs"),
        ([("a", "b"), "ab"], "pair 2 is 'ab'"),
        ({"a": "b"}, "type dict"),
        ([("a", b"")], "pair 1"),
    ],
)
def test_other_objects_get_a_message(shop, pairs, cause):
    with pytest.raises(PgnError, match=cause):
        shop.train(pairs)


def test_flags_after_two_dashes_are_passed_on_and_others_get_a_hint(capsys):
    args = parse_arguments(["train", "a.src", "a.tgt", "--out", "run", "--", "--lr", "1", "--out", "x"])
    assert (args.pairs, args.out, args.passed_on) == (
        ["a.src", "a.tgt"],
        Path("run"),
        ["--lr", "1", "--out", "x"],
    )
    with pytest.raises(SystemExit):
        parse_arguments(["train", "a.csv", "--out", "run", "--max-epoch", "1"])
    assert "go after --" in capsys.readouterr().err
