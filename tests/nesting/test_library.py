from dataclasses import replace

import numpy as np
import psutil
from tables import fit_member, member_of, mixed_table, problem_of

from autostack.nesting.library import Library


def test_members_that_spill_to_disk_keep_their_predictions_and_share_files():
    fitted = fit_member(problem_of(*mixed_table("binary")), member_of("linear"))
    library, before = Library(max_bytes=0), psutil.Process().num_fds()
    for number in range(200):
        library.add(
            replace(fitted, member=member_of("linear", C=number), views=fitted.views + number)
        )
    assert psutil.Process().num_fds() < before + 10
    for number, spilled in enumerate(library):
        np.testing.assert_array_equal(spilled.views, fitted.views + number)
