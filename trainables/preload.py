"""A private Ray's workers import this module as they start, and so load a trial's libraries meanwhile."""

from shiftsweep.trainables.libraries import import_libraries

import_libraries()
