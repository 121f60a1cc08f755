# The same paper's model without the receptor.
name: Rotterdam basic model
purpose: prognostic
population: Women who have had surgery for primary breast cancer
steps:
  - name: tumour
    kind: formula
    formula: "where(tsize > 50, 0.574, where(tsize > 20, 0.342, 0)) + 0.362 * (tgrade == 'III')"
  - {name: nodes, kind: formula, formula: "min(pnodes, 19)"}
  - name: nodes_curve
    kind: formula
    formula: "(8 * nodes**3 - 9 * max(nodes - 1, 0)**3 + max(nodes - 9, 0)**3) / (8 * 9**2)"
  - {name: index, kind: linear, weights: {tumour: 1, nodes: 0.304, nodes_curve: -0.811}}
risk: {kind: cox, baseline_survival: {5 years: 0.804}}
