"""The papers' own figures, under our names for their rows."""

# Chen et al. 2021, Table 1: Dist-1 and Dist-2.
PLANS = {
    "S2S": (10.17, 56.55),
    "S2S(R)": (11.35, 58.92),
    "GraphPlan": (20.54, 78.12),
    "Gold": (24.92, 87.75),
}
# Table 4, "Overall": the per cent of judgements for GraphPlan + GPT-2, and for the row.
STORIES = {
    "GPT-2": (56.3, 35.4),
    "S2S + GPT-2": (42.6, 21.6),
    "S2S(R) + GPT-2": (42.3, 24.6),
    "GR + GPT-2": (64.3, 30.4),
    "GraphPlan + RNN": (46.5, 37.2),
}
# Table 6, test v1.0.
CLOZE = {
    "DiffNet": (77.60,),
    "DiffNet+Origin": (78.87,),
    "DiffNet+RandomWalk": (79.36,),
    "DiffNet+GraphPlan": (80.15,),
}
