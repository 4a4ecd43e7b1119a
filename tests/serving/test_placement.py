from hypothesis import given
from hypothesis import strategies as st

from cl_ray.config.serve import ServeSettings
from cl_ray.serving.messages import Recipe
from cl_ray.serving.placement import bases_of, place, recipes_of
from cl_ray.store import Store


def domains(count, base="backbone", version="1"):
    return {Recipe(f"{base} {number}", f"{number}.{version}", ()): base for number in range(count)}


def groups(bases, running=(), gpus=0, **settings):
    return set(place(bases, ServeSettings(**settings), running=running, gpus=gpus).values())


def owners(found):
    return sorted(group.domain or "shared" for group in found)


def test_a_few_domains_and_whole_networks_have_their_own_replicas_and_many_share():
    assert len(groups(domains(4))) == 4
    assert len(groups(domains(9, base=None))) == 9
    assert owners(groups(domains(50))) == ["shared"]
    assert owners(groups(domains(5) | domains(5, "other") | domains(1, "rare"))) == ["rare 0", "shared", "shared"]
    assert owners(groups(domains(50), dedicated=["backbone 7"])) == ["backbone 7", "shared"]


def test_only_a_whole_network_needs_new_replicas_for_a_new_version():
    assert groups(domains(2)) == groups(domains(2, version="2"))
    assert groups(domains(6)) == groups(domains(50, version="2"))
    assert not groups(domains(2, base=None)) & groups(domains(2, base=None, version="2"))


def test_removing_domains_moves_none_of_the_others():
    shared = groups(domains(5), gpus=4)
    assert groups(domains(2), running=shared, gpus=4) == shared
    whole = groups(domains(9, base=None), gpus=4)
    assert groups(domains(2, base=None), running=whole, gpus=4) < whole


@given(st.integers(1, 8), st.integers(1, 4))
def test_domains_added_one_by_one_never_use_the_gpus_up(gpus, max_replicas):
    running, restarts = set(), 0
    for count in range(1, 17):
        wanted = groups(domains(count, base=None), running, gpus, max_replicas=max_replicas)
        # Even if every running group has grown to its limit, each new one can start a replica beside them.
        reserved = sum(group.gpus * max_replicas for group in running) + sum(group.gpus for group in wanted - running)
        assert reserved <= gpus + 1e-9
        assert sum(group.gpus * (max_replicas + 1) for group in wanted) <= gpus + 1e-9
        assert all(group.gpus > 0 for group in wanted)
        restarts, running = restarts + bool(running - wanted), wanted
    assert restarts <= (4 if gpus > 1 else 0)


def test_shares_follow_the_setting_and_outlast_a_lost_gpu_node():
    assert {group.gpus for group in groups(domains(2), gpus=4)} == {0.5}
    assert {group.gpus for group in place(domains(2), ServeSettings(gpus=0), gpus=4).values()} == {0}
    running = groups(domains(2), gpus=4)
    assert groups(domains(2), running, gpus=0) == running


def test_a_base_and_its_adapted_domain_have_one_base_and_an_unreadable_version_has_none(detection_store):
    store = Store(detection_store)
    day, night = recipes_of(store.manifest())
    lost = Recipe("lost", "0" * 64, ())
    bases = bases_of(store, [day, night, lost])
    assert bases[day] == bases[night] is not None
    assert (bases[lost], len(day.class_digests)) == (None, 1)
