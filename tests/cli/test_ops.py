def test_the_list_is_the_same_in_text_and_json(requant):
    names = [op["name"] for op in requant.json("ops")["operators"]]
    assert "Convolution" in names
    assert [line.split()[0] for line in requant("ops").stdout.splitlines()[1:]] == names


def test_one_operator(requant):
    report = requant.json("ops", "Convolution")
    assert report["inputs"] == ["data", "weight", "bias"]
    assert report["quantizable"] == "must"
    assert "num_filter" in [attribute["name"] for attribute in report["attributes"]]
    assert "num_filter" in requant("ops", "Convolution").stdout


def test_an_alias(requant):
    assert requant.json("ops", "BatchNorm_v1")["name"] == "BatchNorm"


def test_the_name_of_a_command_is_read_as_an_operator_s(fails):
    assert "no operator 'bench'" in fails("ops", "bench")


def test_an_unknown_operator(fails):
    assert "Teleport" in fails("ops", "Teleport")
