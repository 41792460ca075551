"""Facts hold only if their guard does, and notice every change that it would."""

import collections
import sys
import types

import pytest

from autograd.compiler.facts import Facts

GUARDS = [
    "entries['a'] is one",
    "items[1] is one or False",
    "len(items) == 2 and len(entries) == 2",
    "[*entries] == keys",
    "[*entries] == keys and entries['a'] is one",
    "holder.inner.x is one",
    "not holder.inner.hooks",
]
CHANGES = [
    "entries['a'] = 1",
    "entries['a'] = entries.pop('a')",
    "entries['c'] = entries.pop('b')",
    "entries.clear()",
    "items.insert(0, 0)",
    "items.pop()",
    "holder.inner = None",
    "holder.inner.x = 2",
    "holder.inner.hooks = (print,)",
    "del holder.inner.x",
    "holder.other = 1",
]


def world():
    one, inner = 1.0, types.SimpleNamespace(hooks=())
    inner.x, entries = one, {"gone": 0, "a": one, "b": 2}
    del entries["gone"]
    holder = types.SimpleNamespace(inner=inner)
    return {"one": one, "entries": entries, "items": [0, one], "keys": ["a", "b"], "holder": holder}


def answer(ask):
    try:
        return bool(ask())
    except (AttributeError, LookupError):
        return False


@pytest.mark.parametrize("guard", GUARDS)
def test_facts_give_the_guards_answer(guard):
    for change in CHANGES:
        facts = Facts(names := world())
        assert facts.cover(guard)
        hold = facts.test()
        assert hold()
        exec(change, names)
        assert answer(hold) == answer(lambda names=names: eval(guard, names)), change


@pytest.mark.parametrize(
    "guard", ["args[0] is one", "items[1] is one and items", "[*ordered] == keys", "not holder.inner.x"]
)
def test_other_guards_add_nothing(guard):
    names = world()
    facts = Facts(names | {"ordered": collections.OrderedDict(a=1, b=2)})
    assert not facts.cover(guard)
    names["items"].clear()
    assert facts.test()()


def test_no_reference_is_kept_or_lost():
    facts = Facts(names := world())
    assert all(map(facts.cover, GUARDS))
    hold, inner = facts.test(), names["holder"].inner
    before = sys.getrefcount(inner)
    assert all(hold() for _ in range(100))
    assert sys.getrefcount(inner) == before
