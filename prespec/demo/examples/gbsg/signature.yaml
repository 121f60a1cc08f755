# The coefficients are those of McLernon et al. 2023, Ann Intern Med 176:105.
name: Rotterdam model with progesterone receptor
purpose: prognostic
population: Women who have had surgery for primary breast cancer
steps:
  - name: tumour
    kind: formula
    formula: "where(tsize > 50, 0.554, where(tsize > 20, 0.320, 0)) + 0.305 * (tgrade == 'III')"
  # Nodes and receptor are capped, and enter as restricted cubic splines with knots at 0, 1, 9 and 0, 41, 486.
  - {name: nodes, kind: formula, formula: "min(pnodes, 19)"}
  - name: nodes_curve
    kind: formula
    formula: "(8 * nodes**3 - 9 * max(nodes - 1, 0)**3 + max(nodes - 9, 0)**3) / (8 * 9**2)"
  - {name: receptor, kind: formula, formula: "min(progrec, 1360)"}
  - name: receptor_curve
    kind: formula
    formula: "(445 * receptor**3 - 486 * max(receptor - 41, 0)**3 + 41 * max(receptor - 486, 0)**3) / (445 * 486**2)"
  - name: index
    kind: linear
    weights: {tumour: 1, nodes: 0.305, nodes_curve: -0.820, receptor: -0.003, receptor_curve: 0.013}
risk: {kind: cox, baseline_survival: {5 years: 0.761}}
groups: {by: risk, cuts: [0.35, 0.6], labels: [low, intermediate, high]}
development:
  sources: [Rotterdam tumour bank]
  sites: [Rotterdam]
  internal_validation: {method: bootstrap, selection: none}
