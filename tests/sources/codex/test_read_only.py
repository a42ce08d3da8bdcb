import json
import subprocess

from tests.support.library import unindexed


def test_a_read_only_start_has_no_mcp_server_whatever_its_name(codex, home_dir, tmp_path):
    with (home_dir / "config.toml").open("a") as config:
        config.writelines(f'\n[mcp_servers."{n}"]\ncommand = "true"\n' for n in ("a", "my.server"))
    source = unindexed().home.source
    option = source.launcher().start(str(tmp_path), "", read_only=True).arguments[-1]
    listed = subprocess.check_output([codex.binary, option, "mcp", "list", "--json"])
    assert [server["enabled"] for server in json.loads(listed)] == [False, False]
