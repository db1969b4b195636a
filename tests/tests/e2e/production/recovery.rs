//! Moving a hub to a new machine.

use atoll_sandbox::atoll;

use super::write_bundle;
use crate::support::*;

#[tokio::test]
async fn an_old_backup_restores_the_hub_and_takes_no_cluster_back() {
    let (world, edge) = one_cluster().await;
    ["changed", "dropped", "same"].into_iter().for_each(|name| write_bundle(&world, name, "old"));
    deploy(&world).await;
    let (backup, dir) = (world.dir().join("backup"), world.hub.dir());
    world.atoll("backup --dir").arg(dir).arg("--out").arg(&backup).await.ok();

    ["changed", "added"].into_iter().for_each(|name| write_bundle(&world, name, "new"));
    world.repo.remove("dropped");
    deploy(&world).await;
    world.wait_until_removed("edge", "shop-dropped").await;
    world.hub.kill().await;
    let writes = || edge.audit().iter().filter(|it| it.is_write() && it.resource == "configmaps").count();
    let before = writes();

    let restore = |file: &std::path::Path| atoll("restore").arg(file).arg("--dir").arg(dir);
    restore(&backup).await.fails(1);
    std::fs::remove_dir_all(dir).unwrap();
    let (whole, cut) = (std::fs::read(&backup).unwrap(), world.dir().join("cut"));
    std::fs::write(&cut, &whole[..whole.len() - 1]).unwrap();
    assert_says(&restore(&cut).await.fails(1).stderr, "cut short");
    restore(&backup).await.ok();
    std::fs::remove_file(dir.join("root.nk")).unwrap_or_default();
    world.hub.start().await;

    world.wait_for_state("edge", "shop-same", "Ready").await;
    world.wait_for_state("edge", "shop-added", "Orphaned").await;
    assert_says(&world.wait_for_state("edge", "shop-changed", "OutOfSync").await["message"], "later orders");
    world.atoll("cluster label edge moved=true").await.ok();
    write_bundle(&world, "same", "new");
    deploy(&world).await;
    assert_eq!(data(&edge, "default/changed", "v").await, "new");
    assert_eq!(edge.get("configmap default/dropped").await, None);
    assert_eq!(writes(), before + 1);
}

#[tokio::test]
async fn a_restored_hub_serves_its_files_to_a_cluster_that_was_added_after_the_backup() {
    let world = atoll_sandbox::World::start().await;
    write_bundle(&world, "web", "1");
    world.apply("shop", &[]).await;
    let (backup, dir) = (world.dir().join("backup"), world.hub.dir());
    world.atoll("backup --dir").arg(dir).arg("--out").arg(&backup).await.ok();
    let edge = world.prepare_cluster("edge").await;
    world.hub.kill().await;
    std::fs::remove_dir_all(dir).unwrap();
    atoll("restore").arg(&backup).arg("--dir").arg(dir).await.ok();
    world.hub.start().await;
    edge.agent.start();
    wait_for_data(&edge, "default/web", "v", "1").await;
}
