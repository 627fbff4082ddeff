import pickle
import re
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from spark_embed.base.errors import SparkEmbedError
from spark_embed.base.settings import Settings
from spark_embed.text.tokenizer import MAX_TOKEN_BYTES, Tokenizer, with_stop_word_files
from tests.steps.slow import phrase_book


def tokenizer(phrases=(), **options):
    return Tokenizer(Settings(**options), phrase_book(phrases) if phrases else None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't re-use snake_case, 3.14!", "don t re use snake case 3 14"),
        ("“ﬁne”—Ｗide x² cafe\u0301 don´t", "fine wide x2 café don t"),
        ("Die Stra\u00adße ist GRÖSSER", "die straße ist grösser"),
        ("İzmir'de ılık hava", "izmir de ılık hava"),
        ("Tie\u0302\u0301ng Việt rất hay", "tiếng việt rất hay"),
        ("मुझे किताबें पसंद हैं।", "मुझे किताबें पसंद हैं"),
        ("\u200fكَتَبَ الولد، ثم نام", "كَتَبَ الولد ثم نام"),
        ("کتاب\u200cها را می\u200cخوانم", "کتابها را میخوانم"),
        ("나는 학교에 간다", "나는 학교에 간다"),
        ("我们喜欢学习中文。", "我们 喜欢 学习 中文"),
        ("私は東京でｺｰﾋｰを飲む", "私 は 東京 で コーヒー を 飲む"),
        ("ฉันทำงานทุกวัน", "ฉัน ทำงาน ทุก วัน"),
        ("用Python3学习", "用 python3 学习"),
        ("ꆈꌠꉙ", "ꆈ ꌠ ꉙ"),
        ("one\u200btwo ❤\ufe0f \u0301", "one two"),
    ],
)
def test_words_in_many_scripts(text, expected):
    assert tokenizer()(text) == expected.split()


def test_whitespace_only_splits_and_lowers():
    assert tokenizer(tokenizer="whitespace")("Don't\tﬁx New_York!") == ["don't", "ﬁx", "new_york!"]


@pytest.mark.parametrize("name", ["words", "whitespace"])
def test_keep_case(name):
    assert tokenizer(tokenizer=name, keep_case=True)("Émile İz US") == ["Émile", "İz", "US"]


@pytest.mark.parametrize("name", ["words", "whitespace"])
def test_odd_white_space_parts_words_but_not_lines(name):
    split = tokenizer(["a b"], tokenizer=name)
    for space in "\u00a0\u2009\u3000\u2028\u0085\x0b\x0c":
        assert split(f"a{space}b") == ["a_b"]
    for line_end in ("\n", "\r", "\r\n"):
        assert split(f"a{line_end}b") == ["a", "b"]


def test_phrases_are_joined_greedily_after_stop_words_go():
    split = tokenizer(["new york", "york times", "bank america", "ha ha"], stop_words=("of",))
    assert split("New York Times, Bank of America ha ha ha") == ["new_york", "times", "bank_america", "ha_ha", "ha"]
    assert split.words("New York") == ["new", "york"]


def test_stop_words_are_normalised_like_text(tmp_path):
    (tmp_path / "stop.txt").write_text(
        "# my list\r\n#of words\r\nTHE | article\r\nDon't, ﬁne  # end\r\n", encoding="utf-16"
    )
    expanded = with_stop_word_files(Settings(stop_words=("a", f"@{tmp_path}/stop.txt")))
    assert expanded.stop_words == ("Don't", "THE", "a", "ﬁne")
    with pytest.raises(SparkEmbedError, match="write @"):
        with_stop_word_files(Settings(stop_words=(f"{tmp_path}/stop.txt",)))
    assert Tokenizer(expanded)("A fine list, the one I don't own") == ["list", "one", "i", "own"]


def test_ready_made_tokens_stay_whole():
    split = tokenizer(stop_words=("The", "don't"))
    tokens = ["New York", "C++", "don", "THE", "Don't", " ", ""]
    assert [split.ready_made(token) for token in tokens] == ["new york", "c++", "don", None, None, None, None]


def test_spellings():
    assert tokenizer().spellings("king") == ["king"]
    assert tokenizer().spellings("Ｋing!") == ["Ｋing!", "ｋing!", "king"]
    assert tokenizer().spellings("New York") == ["New York", "new york", "New_York", "new_york"]
    assert tokenizer().spellings("New_York") == ["New_York", "new_york"]
    assert tokenizer(keep_case=True).spellings("King") == ["King"]
    assert tokenizer().spellings(" ") == []


@pytest.mark.parametrize("name", ["words", "whitespace"])
def test_the_token_limit_is_in_bytes(name):
    split = tokenizer(tokenizer=name)
    assert split("a " + "x" * MAX_TOKEN_BYTES) == ["a", "x" * MAX_TOKEN_BYTES]
    for call in (split, split.ready_made):
        for token in ("x" * (MAX_TOKEN_BYTES + 1), "é" * (MAX_TOKEN_BYTES // 2 + 1)):
            with pytest.raises(SparkEmbedError, match="over the limit"):
                call(token)


def test_a_long_unspaced_text_is_not_one_token():
    assert tokenizer()("我们喜欢学习" * 60_000) == ["我们", "喜欢", "学习"] * 60_000


def test_a_pile_of_marks_stays_one_word():
    [word] = tokenizer()("x" + "\u0301\u0316" * 100_000)
    assert len(word) == 200_001


AWKWARD = "aZ9 .'<=_\n\x1cΣΟİI\u0307\u0338\u0301\u00ad\u200d\u200b\u00a0½™ﬁ中文のｶﾞทำ\u3164ǅ😀"
texts = st.text(AWKWARD) | st.text()
tokenizers = st.builds(
    tokenizer,
    tokenizer=st.sampled_from(["words", "whitespace"]),
    keep_case=st.booleans(),
    stop_words=st.sampled_from([(), ("A", "z9", "中文")]),
)


@settings(max_examples=600)
@given(tokenizers, texts)
@example(tokenizer(), "ΟΣ.Ο a<\u0338b")
@example(tokenizer(tokenizer="whitespace"), "ΟΣ\x1cΟ Σ")
def test_a_text_can_be_cut_at_any_separator(split, text):
    pieces = re.split(f"[{re.escape(split.separators.decode())}]", text)
    words = split.words(text)
    assert words == [word for piece in pieces for word in split.words(piece)]
    assert all(word.split() == [word] for word in words)


@settings(max_examples=200)
@given(tokenizers, st.text("aAzZ9", max_size=2) | st.text(st.characters(max_codepoint=127)))
def test_an_ascii_piece_is_one_word(split, text):
    piece = text.encode().translate(None, split.separators).decode()
    word = piece if split.settings.keep_case else piece.lower()
    assert split.words(piece) == ([word] if word and word not in split.stop_words else [])


@settings(max_examples=300)
@given(texts)
def test_quick_paths_agree_with_the_general_one(text):
    assert tokenizer()(text) == tokenizer()(re.sub("[\x00-/:-@[-`{-\x7f]|$", lambda m: "\u200b" + m[0], text))


PLUGIN = """
from spark_embed.text.tokenizer import custom_tokenizer

@custom_tokenizer
def on_bars(line):
    return line.split("|")

@custom_tokenizer
def no_list(line):
    return line

@custom_tokenizer
def failing(line):
    raise KeyError("oops")

def unmarked(line):
    return [line]
"""


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/__init__.py").write_text("")
    (tmp_path / "own/split.py").write_text(PLUGIN)
    (tmp_path / "own/script.py").write_text("def main(line): ...")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in ("own", "own.split", "own.script"):
        sys.modules.pop(name, None)


def test_a_users_tokenizer(plugins):
    split = tokenizer(tokenizer="own.split:on_bars", stop_words=("The",))
    assert split("New York|the||x\ny") == ["new york", "x", "y"]
    assert pickle.loads(pickle.dumps(split))("a|b") == ["a", "b"]
    assert split.separators is None


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("word", "words, whitespace"),
        ("os:getenv", "not marked"),
        ("own.split:unmarked", "not marked"),
        ("own.split:absent", "no function"),
        ("own.absent:split", "cannot be imported"),
        ("__main__:split", "move the function"),
        ("own.split:no_list", "list of strings"),
        ("own.split:failing", "oops"),
    ],
)
def test_a_users_tokenizer_that_will_not_do(plugins, name, message):
    with pytest.raises(SparkEmbedError, match=message):
        tokenizer(tokenizer=name)("text")


def test_a_module_without_the_decorator_is_not_even_imported(plugins):
    split = tokenizer(tokenizer="own.script:main")
    with pytest.raises(SparkEmbedError, match="not marked"):
        split("text")
    assert split.spellings("King") == ["King", "king"]
    assert "own" not in sys.modules


def test_the_fingerprint_follows_the_users_own_source(tmp_path, monkeypatch):
    sources = {
        "edited/__init__.py": "",
        "edited/rules/marks.py": "import edited_helper",
        "edited_helper.py": "",
        "edited/cut.py": "import re, numpy\nfrom spark_embed import custom_tokenizer\n"
        "@custom_tokenizer\ndef cut(line):\n    from .rules import marks\n    return line.split()\n",
    }
    (tmp_path / "edited/rules").mkdir(parents=True)
    for name, source in sources.items():
        (tmp_path / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    seen = {tokenizer(tokenizer="edited.cut:cut").fingerprint}
    (tmp_path / "edited/unused.py").write_text("")
    assert tokenizer(tokenizer="edited.cut:cut").fingerprint in seen
    for name, source in sources.items():
        (tmp_path / name).write_text(source + "\nEDITED = True")
        seen.add(tokenizer(tokenizer="edited.cut:cut").fingerprint)
    assert len(seen) == 1 + len(sources)
    assert tokenizer().fingerprint == tokenizer(tokenizer="whitespace").fingerprint == ""
