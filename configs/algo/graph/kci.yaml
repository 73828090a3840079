# KCI tests alone, at Bonferroni's threshold
_target_: causalwm.discovery.Independence
rows: 1000
test: kci # or linear; or causal-learn's cl_kci, cl_fastkci, cl_rcit, cl_fisherz
condition: inputs # or everything
threshold: bonferroni # or gap
level: 0.05
