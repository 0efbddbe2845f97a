import pickle

from archives import png, write_zip
from protocols import first_pixels, ijb_contents, lfw_images, lfw_lines

from bob.bio.generator.evaluation import Trials


def test_protocols_load_from_a_web_server(web, tmp_path):
    write_zip(tmp_path / "ijb.zip", {f"IJBC/{name}": data for name, data in ijb_contents().items()})
    web.files |= {f"sets/{name}": data for name, data in (ijb_contents() | lfw_images()).items()}
    web.files |= {"a.bin": pickle.dumps(([png(1), png(2)], [True])), "ijb.zip": (tmp_path / "ijb.zip").read_bytes()}
    (tmp_path / "pairs.txt").write_text("\n".join(lfw_lines()))
    assert first_pixels(Trials.from_lfw(tmp_path / "pairs.txt", f"{web.url}/sets"))["P_3/P_3_0002"] == 32
    assert first_pixels(Trials.from_bin(f"{web.url}/a.bin")) == {"a/0": 1, "a/1": 2}
    for root in ("sets", "ijb.zip"):
        assert first_pixels(Trials.from_ijb(f"{web.url}/{root}")) == {str(n): 20 * n for n in range(1, 8)}
