# SPDX-License-Identifier: MIT
"""Compares what the daemon lists with what the emulator's dump holds."""

from harness.recipes import HELD_FOR, LIBRARYS_OWN, TRACES


def listed_objects(client):
    """Every object, with all the fields of its kind."""
    kinds = {item["kind"] for item in client.list("object")}
    return [item for kind in sorted(kinds) for item in client.list(kind)]


def fits(expected, held):
    return all((set(held[key]) if isinstance(value, set) else held.get(key)) == value
               for key, value in expected.items())


def pair_off(expected, held):
    """Returns the indexes into `expected` that found a partner, by the partner's index.

    A vague trace gives its partner up to a precise one, if it can find another."""
    choices = [[at for at, item in enumerate(held) if fits(trace, item)] for trace in expected]
    partners = {}

    def place(index, tried):
        for at in sorted(choices[index], key=partners.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in partners or place(partners[at], tried):
                    partners[at] = index
                    return True
        return False

    for index in range(len(expected)):
        place(index, set())
    return partners


def disagreements(listed, held, traces=TRACES):
    """A sentence for each object that only one side has.

    `held` has the dump's objects and contexts, without the daemon's own."""
    expected = []
    librarys_own = {(item["device"], dump_type) for item in held for dump_type in LIBRARYS_OWN}
    for shown in listed:
        if not shown["lost"]:
            place = {"device": shown["device"]} if shown["device"] else {}
            expected += [(shown["id"], {**place, **part}) for part in traces[shown["kind"]](shown)]
            librarys_own |= {(shown["device"], name) for name in HELD_FOR.get(shown["kind"], ())}

    partners = pair_off([part for _, part in expected], held)
    return [*(f"the device has no {part} for {name}" for index, (name, part) in enumerate(expected)
              if index not in partners.values()
              and not (part["type"] in LIBRARYS_OWN and any(fits(part, item) for item in held))),
            *(f"the daemon lists nothing for {item}" for at, item in enumerate(held)
              if at not in partners and (item["device"], item["type"]) not in librarys_own)]
