"""The numbers that steer a search."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    """The choices of a search that are a matter of degree. They are logged with each search.

    Times are in seconds unless a name says otherwise, and a *part* is a fraction from 0 to 1.
    Numbers that belong to one method, and that no one would tune, stand beside that method.
    """

    # What to try
    starts_part: float = 0.6  # of the trials; also the point by which the baselines are tried
    refining_part: float = 0.4  # of the time, after which members are refined
    share_to_refine: float = 0.1  # of a slot
    grow_probability: float = 0.5  # of a retune, against a recombination
    redraw_probability: float = 0.5  # for each hyperparameter, when a slot is retuned
    meta_learner_probability: float = 0.6  # that a recombination changes the meta-learner
    uniform_meta_learner_probability: float = 0.4  # that it then draws one at random
    idle_share: float = 0.15  # what any family of learners may yet earn in the stack
    awaited_share: float = 0.15  # a guess for a family whose first member is still being fitted
    recombining_at_once: int = 3  # they are quick to score, but each has to be logged
    closing_trials: int = 12  # recombinations in a row, once no new member fits in the time

    # Penalties, as parts of the selection loss. All but the last are divided by the square root
    # of the effective row count, as the noise in a score is.
    flexibility_penalty: float = 0.2  # for each step of flexibility
    # On sixteen small tables, picking members by their score on two thirds of the rows did 1.1%
    # worse on the rest than weighing them all. With a penalty of 1 it did no worse.
    recombination_penalty: float = 1.0
    single_member_penalty: float = 0.5
    member_penalty: float = 2e-5  # it breaks ties

    # On fewer effective rows than this, a pick among members must be ahead with this confidence.
    small_table_rows: int = 2_000
    pick_confidence: float = 0.99

    # Prices: the part of the loss that a fit in the model must take off, to be worth serving.
    # They are those of a search of this long, and fall in proportion as the limit grows.
    priced_seconds: float = 60.0
    price_of_batch_ms: float = 2e-5  # for each millisecond that 1,000 rows take
    price_of_megabyte: float = 1e-4
    worth_of_share: float = 0.1  # a member is guessed to take off this, times its share squared

    # Pruning
    hopeless_log_loss: float = 1.8  # times the best member's
    hopeless_error: float = 1.4  # the same, in a regression
    worth_screening: float = 0.015  # of the time limit; a member that needs less is finished
    restart_seconds: float = 1.5  # a quicker fit is not worth killing a worker for

    # Dividing the time
    overhead_seconds: float = 8.0  # to start the workers and to log a model
    cells_per_second: float = 60_000  # rows times columns that a worker's second can search
    fewest_sampled_rows: int = 2_000
    usual_member_part: float = 0.12  # of all the workers' time, for one member's nested fits
    largest_member_part: float = 0.3
    foundation_part: float = 0.5  # of the time, for the pretrained members
    least_training: float = 0.6  # of the time that a staged member wants, to be worth starting
    safety: float = 1.15  # what expected times are multiplied by
    closing_seconds: float = 0.5  # to put a small model together and time it
    booster_seconds_per_megabyte: float = 0.08  # to write its trees out, and to load them back
    grace_seconds: float = 1.0  # how late a final fit may be before its fallback serves
    patience: float = 15.0  # a fit has hung once it takes this many times what it should
    overtime_part: float = 0.5  # of the limit, for a search that has no model by then

    # The final fits
    final_part: float = 0.55  # of the time, at most, unless their fewest rounds need more
    most_pace: float = 2.5  # how much larger a booster's steps may be on a sampled table's rows
    highest_learning_rate: float = 0.3
    pooled_rows: int = 20_000  # past this, more predictions of a row only slow the meta-learner
    headroom: float = 0.8  # expected latencies and sizes are rough, so a stack aims under a cap

    # Further seeds
    seeds_part: float = 0.28  # of a time limit, at most
    # Nested fits differ in their rows and in their seeds. On thirteen members, a second seed took
    # off about a quarter of the loss that is due to variance, so all seeds together take half.
    seed_part_of_variance: float = 0.5
    usual_variance_part: float = 0.04  # of a member's loss, where it cannot be measured
    least_seed_gain: float = 6e-5  # as a part of the loss
    picking_seeds: int = 6  # for a member whose seeds each pick their own crosses or pairs
    # Further seeds are a small gain, so they may not take a model past these times, or this size.
    # All three grow with the square root of the limit, as do the seeds that a learner can use.
    seeds_latency_ms: float = 12.0
    seeds_batch_ms: float = 110.0
    seeds_bytes: float = 16e6

    # The estimate
    replayed_per_slot: int = 2
    replayed_members: int = 24
    most_selection_bias: float = 1.5  # in margins of error; a larger lead over the replay is real
    # Rows train each other's models, so leaving some out with the models fixed shows too little.
    widening: float = 1.15
    # Final fits have more rows than nested ones. For each doubling, the error may fall by this
    # part of the skill that was shown: little where noise rules, and more where there is none.
    gain_per_doubling: float = 0.2
