//! WebSocket: tokio-tungstenite on both ends.

use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{accept_async, connect_async};

use crate::{Result, SECOND};

async fn shout_back() -> Result {
    let listener = TcpListener::bind("0.0.0.0:80").await?;
    loop {
        let mut socket = accept_async(listener.accept().await?.0).await?;
        while let Some(Ok(Message::Text(text))) = socket.next().await {
            socket.send(text.to_uppercase().into()).await?;
        }
    }
}

#[sim::test]
async fn through_a_partition_and_a_crash() -> Result {
    let chat = sim::host("chat").boot(shout_back);
    let app = sim::host("app").start();
    chat.listening(80).await;
    let talker = app.clone();
    let story = async move {
        let (mut socket, _) = connect_async("ws://chat/").await?;
        sim::net::partition(&talker, &chat);
        socket.send("anyone?".into()).await?;
        assert!(timeout(5 * SECOND, socket.next()).await.is_err());
        sim::net::heal(&talker, &chat);
        assert_eq!(socket.next().await.transpose()?, Some("ANYONE?".into()));

        chat.crash();
        assert!(socket.next().await.transpose().is_err(), "there was no closing handshake");
        chat.restart();
        chat.listening(80).await;
        let (mut socket, _) = connect_async("ws://chat/").await?;
        socket.send("again".into()).await?;
        assert_eq!(socket.next().await.transpose()?, Some("AGAIN".into()));
        Result::Ok(())
    };
    app.spawn(story).await?
}
