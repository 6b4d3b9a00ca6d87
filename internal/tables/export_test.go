package tables

// DeleteHistoryBefore is the second step of a clean-up.
var DeleteHistoryBefore = History.deleteBefore
