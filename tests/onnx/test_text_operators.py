import numpy as np
import pytest

from sardonyx import errors
from support import check_node, run_node, run_onnxruntime, run_reference


def words(*items):
    return np.array(items, object)


def random_text(rng, shape, alphabet="ab ,.Xé1_"):
    texts = ["".join(rng.choice(list(alphabet), rng.integers(12))) for _ in range(np.prod(shape))]
    return words(*texts).reshape(shape)


def test_concat_broadcasts():
    rng = np.random.default_rng(0)
    for shapes in [((2, 1), (3,)), ((4,), (4,)), ((1,), (2, 2))]:
        inputs = [random_text(rng, shape) for shape in shapes]
        check_node("StringConcat", inputs, run_onnxruntime, dynamic=True)


@pytest.mark.parametrize("delimiter", [None, " ", ",", "ab", "é"])
@pytest.mark.parametrize("maxsplit", [None, 0, 2])
def test_split(delimiter, maxsplit):
    x = random_text(np.random.default_rng(1), (5, 4), "ab ,é\t\u2003")
    check_node("StringSplit", [x], outputs=2, delimiter=delimiter, maxsplit=maxsplit)


@pytest.mark.parametrize("pattern", [r"[ab]+.*", r"(a|ab)(b|é)*", "", r".{3}"])
def test_regex(pattern):
    x = random_text(np.random.default_rng(2), (40,), "abé")
    check_node("RegexFullMatch", [x], pattern=pattern)


def test_invalid_regex():
    with pytest.raises(errors.Fail, match=r"subject.*pattern '\(a' is invalid"):
        run_node("RegexFullMatch", [words("a")], pattern="(a")


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"case_change_action": "LOWER"}, ["the", "été", "", "мир i𐐨"]),
        ({"case_change_action": "LOWER", "locale": "tr_TR"}, ["the", "été", "", "мир \u0131𐐨"]),
        ({"case_change_action": "UPPER", "stopwords": ["the"]}, ["ÉTÉ", "", "МИР I𐐀"]),
        ({"stopwords": ["the", "Été"], "is_case_sensitive": 1}, ["The", "", "Мир I𐐀"]),
        ({"stopwords": ["THE", "ÉTÉ", "", "мир i𐐨"]}, [""]),
    ],
)
def test_normalizer(attributes, expected):
    x = words("The", "Été", "", "Мир I𐐀")
    check_node("StringNormalizer", [x], expected=[words(*expected)], **attributes)
    check_node("StringNormalizer", [x[None]], expected=[words(expected)], **attributes)


@pytest.mark.parametrize(
    "way",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\w+"},
        {"tokenexp": "a|ab|[éX]*"},
        {"tokenexp": r"\b\w\w+\b"},
        {"separators": [" ", "[.,]+", "é"]},
    ],
)
@pytest.mark.parametrize(("mark", "shortest"), [(0, 1), (1, 2)])
def test_tokenizer(way, mark, shortest):
    x = random_text(np.random.default_rng(3), (4, 5))
    way = way | {"mark": mark, "mincharnum": shortest, "pad_value": "#"}
    check_node("Tokenizer", [x], run_onnxruntime, domain="com.microsoft", **way)


def test_tokenizer_by_character():
    way = {"separators": [""], "mark": 0, "mincharnum": 1, "pad_value": "#"}
    check_node("Tokenizer", [words("aé\n", "")], run_onnxruntime, domain="com.microsoft", **way)


@pytest.mark.parametrize("seed", range(18))
def test_tf_idf(seed):
    rng = np.random.default_rng(seed)
    ngrams = [np.unique(rng.integers(5, size=(4**n, n)), axis=0) for n in (1, 2, 3)]
    pool = np.concatenate([each.ravel() for each in ngrams])
    count = sum(map(len, ngrams))
    shortest = int(rng.integers(1, 4))
    x = rng.integers(6, size=(3, 25) if seed % 4 else 25)
    if seed % 2:
        x, pool = x.astype(str).astype(object), {"pool_strings": pool.astype(str).tolist()}
    else:
        x, pool = x.astype(np.int32), {"pool_int64s": pool.tolist()}
    check_node(
        "TfIdfVectorizer",
        [x],
        run_onnxruntime if seed % 6 else run_reference,  # which takes weights by column
        mode=["TF", "IDF", "TFIDF"][seed % 3],
        min_gram_length=shortest,
        max_gram_length=int(rng.integers(shortest, 4)),
        max_skip_count=int(rng.integers(4)),
        ngram_counts=[0, ngrams[0].size, ngrams[0].size + ngrams[1].size],
        ngram_indexes=rng.permutation(count).tolist(),
        weights=rng.random(count).tolist(),
        **pool,
    )


@pytest.mark.parametrize(
    "change",
    [{"ngram_counts": [0, 9]}, {"ngram_counts": [0, 1]}, {"ngram_indexes": [0, -1, 2]},
     {"ngram_indexes": [0]}, {"min_gram_length": 0}],
)  # fmt: skip
def test_malformed_pools_are_refused(change):
    attributes = {"mode": "TF", "min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 2**62}
    attributes |= {"pool_int64s": [1, 2, 1, 2], "ngram_counts": [0, 2], "ngram_indexes": [0, 1, 2]}
    x = [np.array([1, 2, 2])]
    assert run_node("TfIdfVectorizer", x, **attributes)[0].tolist() == [1, 2, 2]
    with pytest.raises(errors.Fail, match="subject"):
        run_node("TfIdfVectorizer", x, **attributes | change)
