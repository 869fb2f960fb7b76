"""What is stored may be damaged, newer than this release, or a stranger's."""

import shutil

import pytest
from tiny import HATE, edit_json
from transformers import pipeline

from hs_hub import HsHubError
from hs_hub.members.storage import checksums

MEMBER = "tiny-first-00"


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "copy")


def first_entry(config):
    return config["families"]["tiny-first"][0]


def edit_member(copy, change):
    """Change a member's config and mend the manifest, as its author could."""
    folder = copy / "members" / MEMBER
    edit_json(folder / "config.json", change)
    edit_json(copy / "config.json", lambda config: first_entry(config).update(files=checksums(folder)))


def refusal(folder, **options):
    with pytest.raises(HsHubError) as raised:
        pipeline("haspeede-ensemble", model=str(folder), **options)
    return str(raised.value)


def test_a_missing_member_is_named(copy):
    shutil.rmtree(copy / "members" / MEMBER)
    assert f"Member {MEMBER} is missing" in refusal(copy)


def test_a_damaged_member_is_named_even_if_no_run_draws_it(copy):
    weights = copy / "members" / MEMBER / "adapters.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"x")
    assert f"Member {MEMBER} is damaged" in refusal(copy, sample={"tiny-mlp": 1})


def test_a_damaged_member_alone_is_an_error(copy):
    (copy / "members" / MEMBER / "adapters.safetensors").write_bytes(b"cut")
    assert "can't be loaded" in refusal(copy / "members" / MEMBER)


def test_a_newer_format_asks_for_an_upgrade(copy):
    edit_member(copy, lambda config: config.update(format_version=3))
    assert "format 3" in refusal(copy)
    edit_json(copy / "config.json", lambda config: config.update(format_version=4))
    assert "format 4, and this hs_hub reads up to 2. Upgrade" in refusal(copy)


def test_a_change_in_what_members_read_is_noticed(copy):
    edit_member(copy, lambda config: config["probes"].update({"casa": [1, 2, 3]}))
    assert "would not read texts as it did" in refusal(copy)


def test_an_unreachable_encoder_is_named(copy):
    edit_member(copy, lambda config: config.update(base_model="tiny/gone"))
    assert "Can't get the encoder tiny/gone" in refusal(copy)


def test_another_kind_of_model_is_refused(workshop):
    assert "not an hs_hub ensemble or member" in refusal(workshop.encoders["bert"])


@pytest.mark.parametrize(
    "change",
    [
        {"name": "../outside"},
        {"name": "/outside"},
        {"name": "tiny-first-01"},
        {"files": {"config.json": "0", "../secret": "0"}},
        {"files": {"config.json": "0", "pytorch_model.bin": "0"}},
        {"repo": "org/member", "revision": "main"},
    ],
)
def test_a_manifest_can_name_nothing_but_members(copy, change):
    edit_json(copy / "config.json", lambda config: first_entry(config).update(change))
    assert "config.json is not valid" in refusal(copy)


def test_a_member_cannot_take_its_encoder_from_a_local_path(copy, workshop):
    edit_member(copy, lambda config: config.update(base_model=str(workshop.encoders["bert"])))
    assert "Can't get the encoder" in refusal(copy)


@pytest.mark.parametrize("name", [f"members/{MEMBER}", f"members/{MEMBER}/adapters.safetensors"])
def test_links_out_of_the_folder_are_not_followed(copy, tmp_path, name):
    (copy / name).rename(tmp_path / "outside")
    (copy / name).symlink_to(tmp_path / "outside")
    assert "leads out of its folder" in refusal(copy)


def test_no_code_in_the_folder_runs_and_no_setting_loads_any(copy, hub):
    for file in copy.rglob("*.py"):
        file.write_text("raise SystemExit('the code ran')")
    hostile = {
        "_attn_implementation": "org/kernel",
        "transformers_weights": "../other.bin",
        "auto_map": {"AutoModel": "x.Y"},
    }
    hostile |= {"attn_implementation": "org/kernel"}
    edit_member(copy, lambda config: config["encoder_settings"].update(hostile) or config.update(hostile))
    edit_json(copy / "config.json", lambda config: config.update(hostile))
    hub.log.clear()
    assert pipeline("haspeede-ensemble", model=str(copy))(HATE)[0]["label"] == "hate"
    assert not any("kernel" in path for _, path in hub.log)
