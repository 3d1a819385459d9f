import pytest

from snapcube.errors import SnapcubeError
from snapcube.files import read_table

VALUES = [[450, 0.5, 0.001], [460.5, 1, 0.25]]


def read(folder, text):
    (folder / "table.csv").write_bytes(text.encode())
    values, names = read_table(folder / "table.csv")
    return values.tolist(), names


@pytest.mark.parametrize(
    "text",
    [
        "nm,a,b\n450,0.5,0.001\n460.5,1,0.25\n",
        "\ufeffNM, A, B\r\n450, .5, 1E-3\r\n460.5, 1, 0.25",
        "Filters, measured in May;;\n;;\nnm;A;B;\n450;0,5;0,001;\n460,5;1;0,25;\n;;\n",
        '"nm","a","b"\n"450","0,5","0,001"\n"460,5","1","0,25"\n',
        "# measured in 2024\nnm\ta\tb\n450\t0.5\t0.001\n\n460.5\t1\t0.25\n",
        "  nm   a    b\n 450   0.5  0.001\n 460.5 1    0.25\n",
        "nm,a,b\n(nm),%,-\n450,0.5,0.001\n460.5,1,0.25\n",
        "Channel,a,b,,\nNM,470,530,,\n450,0.5,0.001,,\n460.5,1,0.25,,\n",
        "nm,a,b\npeak,470 nm,530 nm\nFWHM,9,11\n450,0.5,0.001\n460.5,1,0.25\n",
        "label;nm;a;b;note\nblue;450;0,5;0,001;dim, noisy\ncyan;460,5;1;0,25;\n",
        ",nm,a,b\n0,450,0.5,0.001\n1,460.5,1,0.25\n",
        ",nm,a,b\n,450,0.5,0.001\n,460.5,1,0.25\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == (VALUES, ["nm", "a", "b"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("450\n460.5\n", ([[450], [460.5]], [])),
        ("450\r\r\n460\r\r\n470\r\r\n", ([[450], [460], [470]], [])),
        ("450, 460.5\n", ([[450, 460.5]], [])),
        ("Wavelength (nm)\n450\n460.5\n", ([[450], [460.5]], ["wavelength (nm)"])),
        ("Filters\n450;0,5;0,001\n460,5;1;0,25\n", (VALUES, [])),
        ("nm,1,2\n450,0.5,0.001\n460.5,1,0.25\n", (VALUES, ["nm", "1", "2"])),
    ],
)
def test_single_columns_single_rows_and_missing_headers(tmp_path, text, expected):
    assert read(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no row of numbers"),
        ("nm,a\n450,0.5\n460,n/a\n", "line 3: expected a number, found 'n/a'"),
        ("nm,a\n45O,0.5\n460,0.6\n", "line 2: expected a number, found '45O'"),
        ("nm,a,b\n450,,1\n460,0.6,1\n", "line 2: .*an empty cell"),
        ("nm,a,b\n450,0.5\n460,0.6,1\n", "line 2: .*an empty cell"),
        ("nm\n#N/A\n460\n", "line 2: expected a number, found '#N/A'"),
        ("nm\n450\n\n470\n480\n", "line 3: .*an empty cell"),
        ("band,nm\nblue,450\ncyan,460\nteal,\ngreen,480\n", "line 4: .*an empty cell"),
        ("nm\n\n460\n470\n", "line 2: .*an empty cell"),
        ("nm\nNaN\n460\n", "line 2: expected a number, found 'NaN'"),
        ("nm\n453,5\n457,5\n", "write decimals with a point"),
        ("nm;a\n1,000;0.5\n", r"mixes 1,000 \(line 2\) with 0.5"),
    ],
)
def test_mistakes_are_located(tmp_path, text, message):
    with pytest.raises(SnapcubeError, match=f"table.csv: .*{message}"):
        read(tmp_path, text)
