# FORWARDER
from autostack.search.costs import affordable_rows as affordable_rows
from autostack.search.costs import member_seconds as member_seconds
