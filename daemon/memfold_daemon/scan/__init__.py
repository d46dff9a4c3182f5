"""The merge scan: proposes pairs of project stores that look like one project, and changes nothing.

`profiles` gathers what is known of each store, `signals` judges pairs with no model, `candidates` picks the pairs
worth judging without looking at them all, and `scanning` puts those together with the engine.
"""
