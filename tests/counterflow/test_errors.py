import difflib
from itertools import permutations

from counterflow.errors import nearest


def test_a_slip_is_mended_among_thousands_of_names_by_comparing_only_a_few(monkeypatch):
    syllables = ("ba", "con", "del", "fi", "gra", "hu", "ket", "lo", "mir", "nex")
    names = [f"word:{''.join(parts)}" for parts in permutations(syllables, 4)]
    compared, compare = [], difflib.get_close_matches

    def counting(word, candidates, n):
        compared.append(len(candidates))
        return compare(word, candidates, n)

    monkeypatch.setattr(difflib, "get_close_matches", counting)
    for name in names[::701]:
        for slip in (name[:7] + name[8:], name[:9] + "z" + name[9:], name.upper() + "s", name[5:]):
            assert repr(name) in nearest(slip, names), slip
    assert max(compared) <= 40
