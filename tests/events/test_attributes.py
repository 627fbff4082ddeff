import json

import pytest

from spark_embed import Recommender, SparkEmbedError, Store
from tests.events.logs import ITEMS, baskets, saved

NEW = ("3", "27", "58")
LAYOUTS = {
    "category.csv": "item,category\n" + "".join(f"{item}.0,c{item // 10}\n" for item in range(ITEMS)),
    "words.csv": "name,ITEM\n"
    + "".join(f"Fine {'AB'[item % 2]}-KIND{item // 10} no{item},{item}\n" for item in range(ITEMS)),
    "tags.jsonl": "\n".join(json.dumps({"item": item, "tags": [f"t{item // 10}", None]}) for item in range(ITEMS)),
}


@pytest.fixture
def log(tmp_path):
    log = baskets(400)
    return saved(tmp_path / "log.csv", log[~log.item.astype(str).isin(NEW)])


def groups_offered(store, item):
    return {int(found) // 10 for found, _ in Recommender.of(store).recommend(item, 5)}


@pytest.mark.parametrize(("name", "method"), list(zip(LAYOUTS, ("cbow", "sgns", "fasttext"), strict=True)))
def test_an_item_without_events_gets_recommendations(run, store, tmp_path, log, name, method):
    run(log, attributes=saved(tmp_path / name, LAYOUTS[name]), tables=f"recommendations/{method}")
    table, contexts = (Store(store).read(f"{kind}/{method}").to_pandas() for kind in ("recommendations", "contexts"))
    assert sorted(contexts.word[contexts.bias.isna()]) == sorted(NEW) and list(contexts.id) == list(range(ITEMS))
    assert not table.recommended.isin(NEW).any()
    for item in NEW:
        assert groups_offered(store, item) == {int(item) // 10}
        assert list(table.recommended[table.word == item]) == [
            each for each, _ in Recommender.of(store).recommend(item)
        ]


def test_the_table_is_followed_from_run_to_run(run, store, tmp_path, log):
    table = saved(tmp_path / "items.csv", LAYOUTS["category.csv"])
    run(log)
    run(log, attributes=table)
    assert not Store(store).vectors().training.warm
    table.touch()
    assert "vectors/sgns" not in run(log).step_seconds
    run(log, attributes=saved(table, table.read_text() + "fresh,c4\nalone,c9\n"))
    assert Store(store).vectors().training.warm
    assert groups_offered(store, "fresh") == {4} and "alone" not in Recommender.of(store)
    run(log, attributes="none")
    assert "fresh" not in Recommender.of(store)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sku,category\n1,a\n", "no column 'item'"),
        ("item,category\n1,a\n2,b\n", "no two items"),
        ("item,category\nx,a\ny,a\n", "none of the 2 items"),
    ],
)
def test_a_useless_table_is_refused(run, tmp_path, log, content, message):
    with pytest.raises(SparkEmbedError, match=message):
        run(log, attributes=saved(tmp_path / "items.csv", content))
