executable('kube-probe', 'probe.c', dependencies: kube_dep)
