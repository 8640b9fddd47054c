"""The checks of a table before a search: for totals, copied rows and leaks.

Each finding is a `Notice`, which the command prints, and which is in the `warnings` of ``--json``.

==============  ===================================================  ==========================
Kind            Finding                                              What happens
==============  ===================================================  ==========================
identifier      A column has the name or the shape of an ID.         It is left out; ``--keep``
                                                                     restores it.
leak            One column predicts the target on up to 4,000 rows:  It is kept; ``--drop``
                ROC AUC 0.99, R² 0.98, or 97% fewer errors than      removes it.
                guessing.
repeating       It does so only by repeating, like a patient's ID.   ``--group`` is advised.
copies          Rows are equal beyond chance, but for the target,    They share a fold.
                dates and serial numbers.
parted_copies   Such rows cannot share a fold.                       The score may be too good.
rare_class      A class has under ten rows.                          The score is unreliable.
left_out_rows   Rows are footnotes, or have a word for a number.     They are left out.
missing_target  Rows have no target.                                 They are left out.
==============  ===================================================  ==========================

The kinds `infinite`, `unreadable`, `similar_levels` and `encoding` name other things to check.
"""
