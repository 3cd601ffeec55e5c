# The paper's Fig. 4. The high school is fetched. The cabs and the KTH log need a login:
# `devsim trace fetch cabspotting kth` says where to get and put them, or give your own copies,
#   --set compare.trace.cabs.contacts.path=FILE --set compare.trace.KTH.contacts.path=FILE
# `--quick` takes the high school alone, in seconds. The full size takes minutes.
description: Three real traces against null models that randomise their structure and timing.
replicates: 10
contacts: {kind: trace, name: highschool_2012, core: true}
probes:
  ipr: {log_from: 1min, points: 120, every: 1h, per_device: false}
compare:
  trace:
    high school: {}
    cabs: {contacts.name: cabspotting}
    KTH: {contacts.name: kth}
  contacts.shuffle:
    original: []
    topology: topology
    degree: degree
    link: link
    inter_event: inter_event
    interval: interval
    activity: activity
    weight: weight
    timeline: timeline
    link+timeline: [link, timeline]
report:
  rank: contacts.shuffle
  baseline: original
  figures: [null_models]
quick:
  replicates: 3
  compare.trace: {high school: {}}
