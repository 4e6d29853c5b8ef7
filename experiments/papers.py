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
# Lu et al. 2023, Tables 2 and 5 on ROCStories: perplexity, BLEU-3, ROUGE-L, Repeat-2, Distinct-4.
OBJECTIVES = {
    "supervised": ("Vanilla", 25.51, 5.08, 19.40, 47.68, 62.55),
    "weighted": ("OTRL", 14.73, 5.27, 19.61, 49.01, 65.09),
    "reward=sentence": ("Naive-RL", 15.37, 5.12, 19.48, 46.74, 63.57),
    "reward=story": ("RL", 15.87, 5.16, 19.40, 50.31, 62.76),
    "pretraining.tasks=joint": ("BPOT", 14.85, 5.31, 19.64, 48.17, 65.51),
    "pretraining.tasks=infilling": ("Infilling", 15.34, 5.23, 19.55, 49.94, 65.11),
    "pretraining.tasks=order": ("Order", 15.04, 5.26, 19.48, 48.73, 64.46),
    "pretraining.tasks=autoregressive": ("Autoregressive", 15.35, 5.22, 19.53, 49.06, 64.97),
}
