//! The demo. Each command that it shows is run as it is shown, and each claim is waited for.

use std::io::IsTerminal;

use atoll_sandbox::Fault;

use crate::fleet::Fleet;

const PAGE: &str = r"-n shop get configmap web -o jsonpath='{.data.index\.html}'";

pub(crate) async fn play(fleet: &Fleet) {
    chapter("One repository, three clusters");
    run(fleet, "cat web/fleet.yaml").await;
    run(fleet, "atoll apply . --name shop --wait").await;
    run(fleet, "atoll status").await;
    dead_registry(fleet).await;
    stored_revision(fleet).await;
    labels(fleet).await;

    chapter("All of it was announced");
    run(fleet, "atoll events --type deployment.fallback,deployment.recovered,deployment.removed").await;
    say("`make sandbox` leaves this fleet running, for you to try.");
}

async fn dead_registry(fleet: &Fleet) {
    let world = &fleet.world;
    chapter("A dead registry hurts only its own cluster");
    say("dr's registry goes down, and a new version of the chart is released.");
    fleet.registry("dr").fail(Fault::Refuse).await;
    run(fleet, "sed -i 's/version: 1.0.0/version: 2.0.0/' web/fleet.yaml").await;
    run(fleet, "atoll apply . --name shop").await;
    for (site, state) in [("dev", "Ready"), ("prod", "Ready"), ("dr", "Fallback")] {
        world.wait_for_release(site, "shop-web", 2, state).await;
    }
    run(fleet, "atoll status --bundle shop-web").await;
    say("The registry comes back. Nobody does anything else.");
    fleet.registry("dr").mend().await;
    world.wait_for_release("dr", "shop-web", 2, "Ready").await;
    run(fleet, "atoll status --bundle shop-web").await;
}

async fn stored_revision(fleet: &Fleet) {
    let (world, prod) = (&fleet.world, fleet.world.cluster("prod"));
    chapter("What was resolved keeps running");
    say("New values are released with a version that does not exist. They must not reach the old chart.");
    run(fleet, "sed -i 's/version: 2.0.0/version: 9.9.9/; s/hello/goodbye/' web/fleet.yaml").await;
    run(fleet, "atoll apply . --name shop").await;
    for site in ["dev", "prod", "dr"] {
        world.wait_for_release(site, "shop-web", 3, "Fallback").await;
    }
    run(fleet, "atoll why prod").await;
    say(
        "Now hub, broker and prod's agent are all killed, someone deletes the page, and the agent alone starts again.",
    );
    world.hub.kill().await;
    prod.agent.kill().await;
    prod.agent.wipe_cache();
    run(fleet, "kubectl --context prod -n shop delete configmap web").await;
    prod.agent.start();
    prod.wait_until_exists("configmap shop/web").await;
    run(fleet, &format!("kubectl --context prod {PAGE}")).await;
    run(fleet, &format!("atoll status --kubeconfig {}", world.dir().join("prod.kubeconfig").display())).await;
    say("The hub is back, and the version is mended.");
    world.hub.start().await;
    run(fleet, "sed -i 's/version: 9.9.9/version: 2.0.0/' web/fleet.yaml").await;
    run(fleet, "atoll apply . --name shop --wait").await;
    run(fleet, &format!("kubectl --context prod {PAGE}")).await;
}

async fn labels(fleet: &Fleet) {
    chapter("Labels decide");
    run(fleet, "cat storage/fleet.yaml").await;
    run(fleet, "atoll status --bundle shop-storage").await;
    for (provider, state) in [("k3s", "Ready"), ("eks", "Skipped")] {
        run(fleet, &format!("atoll cluster label dev provider.cattle.io={provider}")).await;
        fleet.world.wait_for_state("dev", "shop-storage", state).await;
        run(fleet, "kubectl --context dev get storageclasses -o name 2>&1 | grep . || echo none").await;
    }
    say("Labels are also the subject on which a cluster's assignment is published.");
    run(fleet, "atoll cluster label dr region=eu site=oslo").await;
    run(fleet, "nats stream subjects ATOLL_ASSIGN --json").await;
}

async fn run(fleet: &Fleet, script: &str) {
    println!("\n{}", styled("1", &format!("$ {script}")));
    let command = fleet.shell(script);
    let command =
        if has_colour() { command.env_remove("NO_COLOR").env("CLICOLOR_FORCE", "1") } else { command };
    command.await.ok().stdout.lines().for_each(|line| println!("{line}"));
}

fn chapter(title: &str) {
    println!("\n\n{}", styled("1;36", &format!("== {title}")));
}

fn say(text: &str) {
    println!("\n{}", styled("36", &format!("# {text}")));
}

fn styled(style: &str, text: &str) -> String {
    if has_colour() { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
}

fn has_colour() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}
