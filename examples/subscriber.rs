//! Prints each of a hub's events, with nothing but a stock NATS client.
//!
//! Set `NATS_URL`, and `NATS_CREDS` to the hub's `events.creds`.

use futures::StreamExt;

#[tokio::main]
async fn main() -> Result<(), async_nats::Error> {
    let options = async_nats::ConnectOptions::with_credentials_file(std::env::var("NATS_CREDS")?).await?;
    let client = options.connect(std::env::var("NATS_URL")?).await?;
    let mut events = client.subscribe("atoll.event.>").await?;
    eprintln!("Listening");
    while let Some(message) = events.next().await {
        let event: serde_json::Value = serde_json::from_slice(&message.payload)?;
        println!("{} {}", event["time"], event["summary"]);
    }
    Ok(())
}
