"""One model of training: scale, backward, unscale, measure, step and update."""
