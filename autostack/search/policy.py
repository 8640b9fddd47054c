"""The numbers that steer a search. They are logged with it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Policy:
    """Times are in seconds, unless a name says otherwise."""

    # What to try
    starts_part: float = 0.6  # of the trials; also the point by which the baselines are tried
    grow_chance: float = 0.45
    explore_chance: float = 0.05
    redraw_chance: float = 0.5  # for each hyperparameter, when a slot is retuned
    new_top_chance: float = 0.6  # that a recombination changes the meta-learner
    uniform_top_chance: float = 0.4  # as a sampler soon settles on one meta-learner
    members_per_slot: int = 3
    idle_share: float = 0.15  # what any family of learners may yet earn in the stack
    awaited_share: float = 0.15  # a guess for a family whose first member is still being fitted
    attempts: int = 8  # draws before a kind of trial is taken to have nothing new
    empty_draws: int = 12  # in a row, before the space counts as exhausted
    failed_openers: int = 20  # trials without one score, before the search gives up
    recombining_at_once: int = 3  # they are quick to score, but each has to be logged
    closing_trials: int = 12  # recombinations in a row, once no new member fits in the time

    # What the sampler is told
    sampler_openers: int = 4  # results in a contest, before TPE trusts them
    weight_of_gain: float = 10.0  # 1% off the stack's loss counts like 10% off a member's own
    largest_credited_gain: float = 0.005

    # Prices, as parts of the selection loss. Those for luck and flexibility are divided by the
    # root of the row count, as the noise in a score is.
    price_of_flexibility: float = 0.2  # for each step of it
    # On sixteen small tables, picking members by their score on two thirds of the rows did 1.1%
    # worse on the rest than weighing them all; at a price of 1, no worse.
    price_of_picking: float = 1.0
    price_of_picking_one: float = 0.5
    price_of_member: float = 1e-4  # it breaks ties

    # A member is left out of the model if it gives less than its prediction time and size cost.
    price_of_batch_ms: float = 2e-5  # for 1,000 rows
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
    least_training: float = 0.6  # of what a staged member wants, for it to be worth starting
    safety: float = 1.15  # what expected times are multiplied by
    closing_seconds: float = 0.5  # to put a small model together and time it
    grace_seconds: float = 1.0  # how late a final fit may be before a nested one serves for it
    patience: float = 15.0  # a fit has hung once it takes this many times what it should
    overtime_part: float = 0.5  # of the limit, for a search that has no model by then

    # The final fits
    final_part: float = 0.55  # of the time, at most, unless their fewest rounds need more
    threaded_rows: int = 100_000  # from here, a final fit may take the cores that would idle
    # A trial whose new members can get no final fit any more must be this much better to lead,
    # for each doubling of the rows that those would have had.
    late_lead: float = 0.04
    most_pace: float = 2.5  # how much larger a booster's steps may be on a sampled table's rows
    highest_learning_rate: float = 0.3
    seeds_part: float = 0.28  # of a time limit, at most, for further seeds of the members
    # Nested fits differ in their rows and in their seeds. On thirteen members, a second seed took
    # off about a quarter of a member's unsteadiness, so that all seeds together take half.
    seed_part_of_unsteadiness: float = 0.5
    usual_unsteadiness: float = 0.04  # where it cannot be measured
    least_seed_gain: float = 6e-5  # as a part of the loss, like the next
    seed_gain_per_nested_member: float = 8e-4  # for a seed as dear as a usual member's nested fits
    # Further seeds are a small gain, so they may not take a model past these times, or this size.
    seeds_latency_ms: float = 12.0
    seeds_batch_ms: float = 110.0
    seeds_bytes: float = 16e6
    picking_seeds: int = 6  # for a member whose seeds each pick their own crosses or pairs
    pooled_rows: int = 20_000  # past this, more of a row's predictions only slow the last meta-fit
    headroom: float = 0.8  # expected latencies and sizes are rough, so a stack aims under a cap

    # The estimate
    replayed_per_slot: int = 2
    replayed_members: int = 24
    most_luck: float = 1.5  # in margins of error: a larger lead over the replay is real
    # Rows train each other's models, so leaving some out with the models fixed shows too little.
    widening: float = 1.15
    # Final fits have more rows than nested ones. For each doubling, the error may fall by this
    # part of the skill that was shown: little where noise rules, and more where there is none.
    gain_per_doubling: float = 0.2
