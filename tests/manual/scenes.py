"""For each part of the manual: the fleet and the files that its commands assume, and what must come of them."""

import gzip
import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path

import issuer
from pages import ROOT, blocks, read
from stage import Failure, Process, Stage, steady

# They begin in this order, so the longest come first.
SCENES: dict[str, Callable[[Stage], None]] = {}

GPU = "nvidia.com/gpu"
TRAIN = "import os, sys\nprint('cards', os.environ['CUDA_VISIBLE_DEVICES'], *sys.argv[1:])\n"


def scene(play: Callable[[Stage], None]) -> None:
    SCENES[play.__name__] = play


def document(kind: str, path: str, version: str = "gangway.dev/v1", /, **spec: object) -> str:
    namespace, _, name = path.rpartition("/")
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return json.dumps({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}) + "\n"


def job(path: str, queue: str = "default", **role: object) -> str:
    return document("Job", path, queue=queue, roles=[{"name": "worker", "command": "sleep 1000", **role}])


def apply(stage: Stage, *documents: str) -> None:
    stage.write("scene.json", "".join(documents))
    stage.sh("gangway apply -f scene.json")


def runs(stage: Stage, job: str) -> None:
    stage.sh(f"gangway wait --for=ready {job}")


def simulate(stage: Stage, name: str, *nodes: object, **spec: object) -> Process:
    """A cluster and its agent. Unlike `dev`, this leaves the machine itself out of the tables."""
    apply(stage, document("Cluster", name, simulated={"nodes": nodes}, **spec))
    token = f"$(gangway token create --role agent --cluster {name})"
    agent = stage.spawn(f"gangway agent --backend simulated --dir {name} --join {token}")
    stage.shows("gangway get nodes -o name", f"node/{name}/")
    return agent


def api_servers(stage: Stage, *names: str) -> None:
    """Real ones, with nodes that run no pods. Each has NAME.kubeconfig and the context NAME."""
    up = f"KUBE_CACHE={os.environ['KUBE_CACHE']} {ROOT}/tests/rigs/kube-up.sh up"
    starting = [stage.spawn(f"{up} {name} {6443 + 10 * at} --fake-nodes=1") for at, name in enumerate(names)]
    for name, process in zip(names, starting, strict=True):
        process.says("admin.kubeconfig\n")
        stage.sh(f"sed 's/local/{name}/g' {name}/admin.kubeconfig >{name}.kubeconfig")


@scene
def kubernetes(stage: Stage) -> None:
    api_servers(stage, "east", "west")
    stage.hub()
    stage.page = "docs/commands.md"
    stage.sh("KUBECONFIG=$PWD/east.kubeconfig")
    stage.run("kubectl apply -f deploy/kubernetes/hypernode-crd.yaml")
    stage.run("kubectl apply -f deploy/kubernetes/topology.yaml", says="deployment.apps/gangway-topology created")
    stage.run("gangway discover")
    stage.run("kubectl apply -f deploy/kubernetes/discover.yaml", says="daemonset.apps/gangway-discover created")

    # No pod runs here, so the scene gives their status and their token. tests/kubernetes/charts.sh has real ones.
    stage.page = "docs/install.md"
    stage.sh("KUBECONFIG=$PWD/west.kubeconfig; token=$(gangway token create --role agent --cluster east)")
    stage.run("image=")
    stage.run("helm install gangway-hub", says="STATUS: deployed")
    ready = json.dumps({"status": {"replicas": 3, "readyReplicas": 3}})
    stage.sh(f"kubectl -n gangway-hub patch statefulset/gangway-hub --subresource status --patch '{ready}'")
    stage.run("kubectl -n gangway-hub wait", says="condition met")
    stage.run("helm install gangway-agent", says="STATUS: deployed")

    stage.page = "docs/kubernetes.md"
    stage.sh("KUBECONFIG=$PWD/east.kubeconfig:$PWD/west.kubeconfig")
    stage.run("gangway cluster add", says="statefulset.apps/gangway-agent created")
    stage.write("job.yaml", job("train", image="busybox", command=None))
    stage.start("gangway dev --member").says("console: ")
    stage.shows("for it in east west; do kubectl --context $it get pods -o name; done", "pod/train")


@scene
def figures(stage: Stage) -> None:
    """On small, made-up traces."""
    stage.page = "docs/figures.md"
    stage.sh(f"ln -s {ROOT}/tests . && mkdir -p target/release && ln -s $(command -v gangway) target/release/")
    nodes = "sn,cpu_milli,memory_mib,gpu,model\nsmall,64000,65536,2,V100\nlarge,64000,65536,8,V100\n"
    stage.write("data/openb_node_list_gpu_node.csv", nodes)
    pods = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\na,1000,512,1,500\nb,2000,512,1,500\n"
    for name in re.findall(r"^\| (\w+) \| [\d.]+ / ", read(stage.page), re.MULTILINE):
        stage.write(f"data/openb_pod_list_{name}.csv", pods)
    stage.write("data/analysis_allo_discrete.csv", "workload,sc_policy,100,130\nopenb_pod_list_default,06-FGD,90,91\n")
    stage.run("tests/bench/packing.py", says="| 90.00 / 91.00 | 100.00 / 100.00 | +9.00 |")

    sizes = enumerate([8, 8, 32, 1, 16, 24] * 40)
    jobs = (f"2017-10-01 08:00:{at // 4:02},{300 + at * 37 % 900},{gpus},0,a\n" for at, gpus in sizes)
    stage.write("philly.csv", "timestamp,duration,num_gpus,gpu_time,cluster\n" + "".join(jobs))
    off, on, hard = (int(stage.run("gangway simulate").split("Gangs:")[1].split()[0]) for _ in range(3))
    if not off < on < hard == 120:
        raise Failure(f"of 120 gangs, {off}, {on} and {hard} are in their lowest tier")


@scene
def drain_and_loss(stage: Stage) -> None:
    stage.page = "docs/commands.md"
    stage.hub()
    simulate(stage, "east", {"name": "cpu", "resources": {"cpu": 1}})
    west = simulate(stage, "west", {"name": "gpu-3", "resources": {GPU: 1}})
    apply(stage, document("Namespace", "nlp", "v1"), job("nlp/train", resources={GPU: 1}))
    runs(stage, "-n nlp train")
    west.stop()
    stage.run("gangway cluster drain")
    stage.shows("gangway get node west/gpu-3", "Silent")
    stage.run("gangway node declare-lost")


@scene
def kubectl(stage: Stage) -> None:
    stage.page = "docs/kubectl.md"
    stage.dev()
    stage.run("gangway kubeconfig")
    stage.run("kubectl apply")
    stage.run("kubectl wait")
    stage.run("kubectl logs", says="shard 5 of 6")
    stage.write("sdk.py", stage.take("from kubeflow").text + "print(logs)\n")
    stage.sh("python sdk.py", says="rank 0 of ")


@scene
def packages(stage: Stage) -> None:
    stage.page = "docs/install.md"
    stage.run("deploy/package", says=".deb")
    stage.stand_in("systemctl", "[[ $* == daemon-reload ]]")
    stage.sh("cd dist")
    stage.run("tar -xf")
    stage.run("cp -r --remove-destination")
    stage.run("cp -rn")
    stage.run("systemd-sysusers")
    stage.sh("id gangway && test -f /etc/gangway/hub.yaml && /usr/local/bin/gangway --version")


@scene
def readme(stage: Stage) -> None:
    stage.page = "README.md"
    stage.run("gangway dev -f", says="rank 2 is done")
    stage.start("gangway dev --dir")
    stage.run("export")
    stage.run("until")
    stage.run("gangway run --replicas", says="rank 1 of 2")
    stage.run("gangway apply")
    stage.run("gangway get jobs", says="ranks")
    stage.run("gangway run --name big")
    stage.shows("gangway why big", GPU)
    stage.run("gangway simulate", says="Succeeded")
    stage.run("gangway kubeconfig")
    stage.run("kubectl", says="ranks")


@scene
def dev_and_console(stage: Stage) -> None:
    stage.page = "docs/commands.md"
    stage.run("gangway dev -f", says="rank 2 is done")
    dev = stage.start("gangway dev --dir").says("console: ")
    stage.sh("gangway --config /tmp/fleet/config get nodes", says="gpu-3")
    dev.stop()

    stage.page = "docs/console.md"
    stage.start("gangway dev").says("console: https://")
    stage.dev()
    stage.run("gangway console", says="/console/#")


@scene
def jobs(stage: Stage) -> None:
    stage.page = "docs/commands.md"
    stage.write("cards.yaml", "devices: [{count: 32, model: H100, memory: 80Gi}]")
    stage.write("train.py", TRAIN)
    stage.write("serve.py", TRAIN)
    stage.stand_in("nvidia-smi", 'echo "in $GANGWAY_JOB"')
    stage.dev("--hardware cards.yaml")

    stage.write("queues.yaml", document("Queue", "nlp"))
    stage.write("train.yaml", job("train"))
    stage.sh("gangway apply -f queues.yaml")
    stage.run("gangway apply")
    stage.read("gangway events")
    stage.run("gangway run", says="--epochs 3")

    stage.sh("gangway delete job train")
    stage.write("task/checkpoints/last", "")
    apply(stage, job("train", replicas=4, workingDir=f"{Path.cwd()}/task"))
    runs(stage, "train")
    stage.run("gangway exec train -- nvidia-smi", says="in train")
    stage.run("gangway exec -it", typed='test -t 0 && echo "task $GANGWAY_INDEX"; exit\n', says="task 3")
    stage.run("gangway exec train -- tar")
    stage.sh("test -f checkpoints/last")

    ports = [{"containerPort": 80}, {"containerPort": 9090}]
    probe = {"tcpSocket": {"port": 80}, "periodSeconds": 1}
    web = {"name": "web", "command": ["python", "-m", "http.server", "80"], "ports": ports, "readinessProbe": probe}
    apply(stage, document("Deployment", "web", "apps/v1", template={"spec": {"containers": [web]}}))
    runs(stage, "web")
    forward = stage.start("gangway port-forward")
    forward.until(lambda: steady(forward.said) == steady(stage.ran[-1].output))
    stage.sh("curl --silent --fail 127.0.0.1:8080/train.py", says=TRAIN)

    stage.run("gangway usage --since", says="H100")
    stage.run("gangway usage --by")
    stage.sh("cat january.csv", says="namespace,model,jobs,cpu-hours")
    stage.sh("cp examples/policy.yaml new-policy.yaml")
    stage.run("gangway export")
    stage.run("gangway simulate -f month.yaml", says="Succeeded")
    stage.run("gangway simulate -f month.yaml -f", says="Succeeded")

    stage.page = "docs/gpus.md"
    stage.run("gangway run --gpus 0.25", says="cards ")
    stage.run("gangway run --gpus 4", says=",")


@scene
def three_hosts(stage: Stage) -> None:
    stage.page = "docs/hub.md"
    first = stage.start("gangway hub run").says("serves at")
    tokens = stage.run("GANGWAY_CONFIG=").split()
    second = stage.start("gangway hub run", token=tokens[0], host="hub-2").says("serves at hub-2:7400")
    stage.env["GANGWAY_CONFIG"] = "/var/lib/gangway/admin.config"
    stage.shows("gangway hub status -o json | jq -c '[.members[].voter]'", "[true,true]")

    stage.page = "docs/agents.md"
    token = stage.run("gangway token create")
    stage.sh("id ada || useradd ada")
    apply(stage, document("Namespace", "nlp", "v1"))
    agent = stage.start("gangway agent", token=token)
    stage.sh("gangway run -n nlp -- id", says="uid=2")
    agent.stop()
    stage.start("gangway agent")
    stage.sh("gangway run -n nlp -- id", says="(ada)")

    stage.page = "docs/operations.md"
    second.stop()
    first.stop()
    stage.run("gangway hub recover")
    stage.hub()
    stage.sh("gangway hub status -o json | jq -ec '[.paused, (.members | length)]'", says="[true,1]")


@scene
def monitoring(stage: Stage) -> None:
    stage.page = "docs/monitoring.md"
    stage.hub()
    stage.run("gangway user add")
    stage.run("gangway --config")
    stage.run("gangway ca print")
    scrape = 'curl -fsS --cacert gangway-ca.pem -H "authorization: Bearer $(<gangway.token)" https://hub-1:7400/metrics'
    stage.sh(scrape, says="gangway_build_info")
    apply(stage, job("train"))
    stage.run("auth=")
    stage.run("grpcurl", says="gangway.api.v1.Hub")
    stage.run("grpcurl", says='"SERVING"')
    stage.run("grpcurl", says='"train"')


@scene
def tenants(stage: Stage) -> None:
    stage.page = "docs/access.md"
    research, gpu = blocks(stage.page, "yaml")
    stage.write("research.yaml", research)
    stage.write("gpu.yaml", gpu)
    stage.write("train.py", TRAIN)
    stage.write("cards.yaml", "devices: [{count: 2}]")
    stage.dev("--hardware cards.yaml")
    stage.run("gangway apply -f research.yaml")
    stage.run("gangway user add")
    apply(stage, document("Queue", "others"), job("sweep", "others", resources={GPU: 2}))
    runs(stage, "sweep")

    stage.run("export")
    stage.run("gangway config")
    stage.run("gangway apply -f gpu.yaml")
    stage.run("gangway run", says="cards")
    stage.write("train.yaml", job("train", "namespace/gpu", resources={GPU: 1}))
    stage.read("gangway why")


@scene
def sign_on(stage: Stage) -> None:
    stage.page = "docs/access.md"
    issuer.serve(stage)
    stage.write("secret", "sesame")
    stage.hub().stop()
    stage.start("gangway hub run").says("serves at")
    stage.run("gangway group grant")
    stage.sh("gangway ca print >gangway-ca.pem; unset GANGWAY_CONFIG")
    stage.run("gangway login", says="logged in as ada@example.com")
    stage.sh("gangway get jobs -n nlp")


@scene
def clusters(stage: Stage) -> None:
    stage.page = "docs/commands.md"
    room = {"cpu": 8, "memory": "32Gi"}
    rented = {"name": "rented", "maxNodes": 4, "nodeSelector": {"in": "pool"}, "resources": room}
    east, west = ({"name": "node", "count": 2, "resources": room, "labels": {"in": it}} for it in ("east", "west"))
    stage.hub()
    simulate(stage, "east", east, pools=[rented])
    simulate(stage, "west", west)
    for place, replicas in ("east", 4), ("pool", 1), ("west", 1):
        apply(stage, job(place, replicas=replicas, resources={"cpu": 4, "memory": "8Gi"}, nodeSelector={"in": place}))
        runs(stage, place)
    stage.sh("gangway cluster drain west")
    stage.read("gangway get clusters")


@scene
def devices(stage: Stage) -> None:
    stage.page = "docs/commands.md"
    fpga = {"name": "fpga", "resources": {"xilinx.com/fpga": 2}}
    gpu = {"name": "gpu", "resources": {GPU: 2}, "gpuMemory": "80Gi", "labels": {f"{GPU}.product": "H100"}}
    stage.hub()
    simulate(stage, "east", fpga, gpu | {"cardPacking": "binpack"})
    shares = job("half", resources={GPU: 0.5}), job("quarter", resources={GPU: 0.25})
    apply(stage, *shares, job("fpga", resources={"xilinx.com/fpga": 1}))
    stage.read("gangway get devices")


@scene
def queues(stage: Stage) -> None:
    stage.page = "docs/commands.md"
    stage.hub()
    simulate(stage, "east", {"name": "gpu", "count": 2, "resources": {GPU: 8}})
    hour = time.gmtime().tm_hour
    window = {"from": f"{(hour - 2) % 24:02}:30", "to": f"{(hour + 2) % 24:02}:30", "cap": {GPU: 8}}
    apply(stage, document("Queue", "lab", cap={GPU: 4}, allowedNamespaces=["a", "b"], windows=[window]))
    for team in "a", "b":
        queue = document("NamespaceQueue", f"{team}/gpu", "scheduling.volcano.sh/v1beta1", parent="cluster/lab")
        apply(stage, document("Namespace", team, "v1"), queue, job(f"{team}/one", "namespace/gpu", resources={GPU: 4}))
        runs(stage, f"-n {team} one")
    apply(stage, job("b/two", "namespace/gpu", resources={GPU: 4}))
    stage.read("gangway get queues")


@scene
def network(stage: Stage) -> None:
    stage.page = "docs/commands.md"
    racks = [
        {"name": name, "count": 2, "resources": {"cpu": 64, GPU: 8}}
        | {"labels": {"example.com/spine": "s1", "example.com/rack": rack}}
        for name, rack in [("a", "r1"), ("b", "r2")]
    ]
    stage.hub()
    simulate(stage, "east", *racks, {"name": "login", "resources": {"cpu": 64}})
    apply(stage, blocks("docs/topology.md", "yaml")[0])
    apply(stage, job("train", replicas=2, resources={"cpu": 32, GPU: 8}, nodeSelector={"example.com/rack": "r1"}))
    stage.read("gangway topology")


@scene
def traces(stage: Stage) -> None:
    stage.page = "docs/commands.md"
    Path("log.swf.gz").write_bytes(gzip.compress(b"1 0 0 600 64 -1 -1 64 900 -1 1 1 1 -1 -1 -1 -1 -1\n"))
    stage.run("gangway simulate --trace log.swf.gz", says="1 succeeded")
    stage.sh("cat waits.svg", says="<svg")

    stage.write("philly.csv", "timestamp,duration,num_gpus,gpu_time,cluster\n2017-10-01 08:00:00,90.0,2,180.0,a\n")
    stage.write("cluster_machine_list", "machineId, number of GPUs, single GPU mem\nm1,8, 24GB\n")
    stage.sh("cp examples/policy.yaml .")
    stage.run("gangway simulate --trace philly.csv", says='"Succeeded"')

    stage.write("openb_pod_list_default.csv", "name,cpu_milli,memory_mib,num_gpu,gpu_milli\npod,2000,512,1,500\n")
    stage.write("openb_node_list_gpu_node.csv", "sn,cpu_milli,memory_mib,gpu,model\nnode,64000,65536,4,V100\n")
    stage.run("gangway simulate --trace openb", says="1 placed")


@scene
def plugins(stage: Stage) -> None:
    stage.page = "docs/plugins.md"
    stage.run("cargo run -p gangway-with-seats -- dev", says="solver on seat")
    stage.run("cargo run -p gangway-with-seats -- simulate", says="short")
