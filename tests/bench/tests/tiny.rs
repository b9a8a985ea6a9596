//! The tiny three-host test whose seeds `speed.sh` counts, with a process for each.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[sim::test]
async fn three_hosts_exchange_a_byte() {
    let server = sim::host("server").boot(|| async {
        let listener = TcpListener::bind("0.0.0.0:80").await?;
        while let Ok((mut stream, _)) = listener.accept().await {
            let byte = stream.read_u8().await?;
            stream.write_u8(byte).await?;
        }
        std::io::Result::Ok(())
    });
    server.listening(80).await;
    for name in ["a", "b"] {
        let echo = sim::host(name).start().spawn(async {
            let mut stream = TcpStream::connect("server:80").await?;
            stream.write_u8(7).await?;
            stream.read_u8().await
        });
        assert_eq!(echo.await.unwrap().unwrap(), 7);
    }
}
