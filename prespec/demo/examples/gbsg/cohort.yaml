# Schumacher et al. 1994, J Clin Oncol 12:2086. samples.csv is the GBSG2 data set that lifelines distributes.
name: German Breast Cancer Study Group trial 2
design: randomised-trial
sources: [GBSG-2]
enrolled: 720
public: true
samples: samples.csv
id: patient
covariates:
  age: number
  menostat: category
  tsize: number # tumour size, mm
  tgrade: category
  pnodes: number # positive lymph nodes
  progrec: number # progesterone receptor, fmol
endpoints:
  recurrence or death: {time: time, unit: days, status: cens, event: 1, censored: 0}
