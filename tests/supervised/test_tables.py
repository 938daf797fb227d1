import numpy as np
import pandas as pd
import pytest

from currl import CurrlError
from currl.supervised.tables import read_table

CLEAN = "size,town,label\n1.5,Ås,yes\n-1200.25,Bø,no\n,Ås,no\n"
EXPECTED = {"size": [1.5, -1200.25, None], "town": ["Ås", "Bø", "Ås"], "label": ["yes", "no", "no"]}


def read(tmp_path, content, encoding="utf-8", **options):
    (tmp_path / "table.csv").write_bytes(content.encode(encoding))
    return read_table(tmp_path / "table.csv", "label", **options)


def values(table):
    return {
        name: [None if pd.isna(cell) else cell for cell in column] for name, column in table.frame.items()
    }


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.rstrip(),
        CLEAN.replace("label", "LABEL"),
        CLEAN.replace("Bø", "Bø\xa0"),
        "\ufeff" + CLEAN,
        "Survey by label, 2024\nlabel,,\n\n" + CLEAN,
        CLEAN.replace("no\n,", "no\nsize,town,label\nN/A,"),
        CLEAN.replace("1.5", '"1,5"').replace("-1200.25", '"−1.200,25 €"'),
        CLEAN.replace("-1200.25", '"($1,200.25)"'),
        ",size,town,label\n0,1.5,Ås,yes\n1,-1200.25,Bø,no\n2,,Ås,no\n",
    ],
)
def test_a_table_saved_another_way_reads_the_same(tmp_path, text):
    assert values(read(tmp_path, text)) == EXPECTED


def test_a_cell_that_spells_the_target_is_not_the_header(tmp_path):
    assert values(read(tmp_path, ",part,label\n0,label,1\n")) == {"part": ["label"], "label": [1]}


def test_rows_are_written_back_byte_for_byte(tmp_path):
    header, first, second = "\ufeffnote;label\r\n", '"two\r\nlines; ""quoted""";01\r\n', "=1+1; 2,50"
    table = read(tmp_path, header + first + "left;3\r\n" + second)
    table.write(np.array([2, 0]), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == (header + first + second).encode()


def test_another_encoding_must_be_named(tmp_path):
    with pytest.raises(CurrlError, match="--encoding cp1252"):
        read(tmp_path, CLEAN, "cp1252")
    assert values(read_table(tmp_path / "table.csv", "label", encoding="cp1252")) == EXPECTED


def test_an_ambiguous_mark_must_be_named(tmp_path):
    text = "size;label\n1,250;a\n2,500;b\n"
    with pytest.raises(CurrlError, match=r"'1,250'.*--decimal"):
        read(tmp_path, text)
    assert values(read(tmp_path, text, decimal=","))["size"] == [1.25, 2.5]
    assert values(read(tmp_path, text, decimal="."))["size"] == [1250, 2500]


def test_a_word_among_numbers_is_an_error_unless_they_are_categories(tmp_path):
    text = "size,label\n" + "".join(f"{row},a\n" for row in range(30)) + "#REF!,b\n"
    with pytest.raises(CurrlError, match=r"Line 32 .*'#REF!' in column 'size'"):
        read(tmp_path, text)
    assert values(read(tmp_path, text, text={"size"}))["size"][-2:] == ["29", "#REF!"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("size,label\n", "no rows"),
        ("just words\n", "not a table"),
        ("size,labels\n1,2\n", "Did you mean 'labels'"),
        (CLEAN + ",Total,3\n", "Line 5 .* sums up"),
        ("size,size,label\n1,2,3\n", "two columns named 'size'"),
        (CLEAN + "Source: survey\n", "Line 5 .* has 1 cells"),
        (CLEAN + "1,5,Ås,no\n", "Line 5 .* has 4 cells"),
        (CLEAN + '1,"Ås,no\n', "Line 5 .* quotes"),
        (CLEAN + "inf,Ås,no\n", "Line 5 .* infinite"),
    ],
)
def test_bad_tables_name_their_cause(tmp_path, text, message):
    with pytest.raises(CurrlError, match=message):
        read(tmp_path, text)
