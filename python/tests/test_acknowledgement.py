import os
import socket

import pytest
from spark_tensor._spark import _acknowledgement


@pytest.mark.skipif(not hasattr(socket, "TCP_QUICKACK"), reason="only Linux has the option")
def test_a_connection_stops_delaying_and_other_files_are_untouched(tmp_path):
    option = socket.IPPROTO_TCP, socket.TCP_QUICKACK
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
        (tmp_path / "file").open("w") as file,
    ):
        client.setsockopt(*option, 0)
        assert not client.getsockopt(*option)
        _acknowledgement.send_now()
        assert client.getsockopt(*option)
        assert os.get_blocking(client.fileno())
        assert os.write(file.fileno(), b"open") == 4
