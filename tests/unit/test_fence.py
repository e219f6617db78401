"""The fence's program, against the rule that it stands for."""

from hypothesis import given
from hypothesis import strategies as st

from agent.grants.fence.plan import Fence, Numbers
from agent.grants.fence.program import program_for
from tests.support.fence import MKNOD, READ, WRITE, answer

MAJORS, MINORS = st.sampled_from([8, 188, 511]), st.sampled_from([0, 1, 2, 126, 2**20 - 1])
NUMBERS = st.builds(
    lambda major, ends, block: Numbers(major, min(ends), max(ends), block),
    MAJORS,
    st.tuples(MINORS, MINORS),
    st.booleans(),
)


@given(st.frozensets(NUMBERS), st.frozensets(NUMBERS), st.booleans(), MAJORS, MINORS)
def test_the_program_refuses_what_is_closed_unless_it_is_the_pods_own(closed, own, block, major, minor):
    def is_in(ranges):
        return any((some.block, some.major) == (block, major) and some.first <= minor <= some.last for some in ranges)

    program = program_for(Fence(closed, own))
    for access in (READ, WRITE, READ | WRITE):
        assert answer(program, access, block, major, minor) == int(is_in(own) or not is_in(closed))
    assert answer(program, MKNOD, block, major, minor) == 1
