"""The calls in which ranks exchange tensors: always, or when the model is sharded."""

REDUCING = {"optim_step", "ridge_step", "keep_fast_weights"}
GATHERING = {
    "forward_backward",
    "score",
    "score_top",
    "sample",
    "read_fast_weights",
    "begin_phase",
    "relative_change",
    "blend",
    "save_state",
    "export_changes",
    "export_weights",
    "export_adapter",
}
