"""Value functions: what is v(S), the worth of knowing the features S, for these rows?

``_protocol.py`` says what a game is, and ``_evaluation.py`` how to evaluate one. The main game, in
``_output.py``, is the model's mean output over a sampler's draws. The other modules build on it:

==================  ===========================================================================
``_goals``          choose the game and the outputs that ``target``, ``y`` and ``loss`` ask for
``_loss``           score the mean output against y; ``_measure`` picks the default loss
``_corrected``      replace some coalitions' draws by means from the training rows
``_intervention``   set the known features, where the main game observes them
``_control``        take noise out of a marginal game, with the known parts that come from
                    ``_raw_scores`` (trees and linear models) or ``_marginal`` (any model)
==================  ===========================================================================
"""
