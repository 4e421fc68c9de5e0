# A starting point for your own log: copy it, edit the paths, and pass it to --params.
datasets: [orders.csv] # columns for the user, the item and, optionally, the time
load:
  items: catalogue.csv # columns for the item, its title and its categories; or null
  min_events: 5
  # user: CustomerNo     # name a column only if it has no usual name
  # date_format: "%d/%m/%Y"
schemes:
  cid: {n: auto, k: auto} # aims for a mean ID length of 3 to 4
training: {width: 64} # the transfer study, which pre-trains on your own log unless you set sources
pretraining:
  cowpirec: {epochs: 10, epoch_size: 3000}
  zesrec: {epochs: 3}
  unisrec: {epochs: 3}
  morec: {epochs: 10, epoch_size: 300, width: 64}
# executor: slurm
# slurm: {partition: gpu, minutes: 240}
