import pytest

from clearprop.cli import main


@pytest.mark.parametrize(
    "address", ["postgresql://ada:s3/c@ret@/shop", "dbname=shop password = 's3 c@ret'"]
)
@pytest.mark.parametrize("before", [["fit", "x.csv"], ["explain"], []])
def test_an_address_in_the_wrong_place_keeps_its_password(before, address, capsys):
    with pytest.raises(SystemExit):
        main([*before, address])
    said = capsys.readouterr().err
    assert "shop" in said
    assert "s3" not in said
    assert "ret" not in said
