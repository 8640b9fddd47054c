"""How many final fits each member gets. Their mean is steadier, but slower and larger."""

from collections.abc import Callable, Mapping

from autostack.learners import get_learner
from autostack.nesting.candidate import Candidate, Member
from autostack.search.delivery.top import price_of_fit
from autostack.search.state import State
from autostack.search.timing.serving import Seeds


def fewest_seeds(state: State, candidate: Candidate) -> Seeds:
    return {member.name: state.costs.fewest_seeds(member) for member in candidate.members}


def plan_seeds(
    state: State,
    candidate: Candidate,
    shares: Mapping[str, float],
    affords: Callable[[Seeds], bool],
    least_gain: Callable[[Member], float],
) -> Seeds:
    """Add one seed after another, each where it steadies the stack most."""
    policy, serving, seeds = state.policy, state.serving, dict(fewest_seeds(state, candidate))

    def gain(member: Member) -> float:
        """As a part of the stack's loss."""
        count, useful = seeds[member.name], get_learner(member.learner).useful_seeds
        if member.recipe.get("crosses") or member.recipe.get("pairs"):
            useful = policy.picking_seeds
        if (unsteadiness := state.library[member].unsteadiness) is None:
            unsteadiness = policy.usual_unsteadiness
        removable = policy.seed_part_of_unsteadiness * unsteadiness * shares[member.name] ** 2
        return (count < useful) * removable / (count * (count + 1))

    growing = list(candidate.members)
    while growing and gain(member := max(growing, key=gain)) > policy.least_seed_gain:
        more = seeds | {member.name: seeds[member.name] + 1}
        if (
            gain(member) > least_gain(member) + price_of_fit(state, member)
            and affords(more)
            and not serving.objection(serving.of(candidate, more))
        ):
            seeds = more
        else:
            growing.remove(member)
    return seeds
