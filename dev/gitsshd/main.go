// Command gitsshd serves one Git repository over SSH to one key, for tests:
//
//	gitsshd ADDRESS HOST_KEY_FILE AUTHORIZED_KEY_FILE REPOSITORY
//
// OpenSSH's own server cannot stand in, because as root it needs a system user and folder of its own.
package main

import (
	"bytes"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"os/exec"

	"golang.org/x/crypto/ssh"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: gitsshd ADDRESS HOST_KEY_FILE AUTHORIZED_KEY_FILE REPOSITORY")
	}
	authorized, _, _, _, err := ssh.ParseAuthorizedKey(must(os.ReadFile(os.Args[3])))
	if err != nil {
		log.Fatal(err)
	}
	config := &ssh.ServerConfig{
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !bytes.Equal(key.Marshal(), authorized.Marshal()) {
				return nil, errors.New("unknown key")
			}
			return nil, nil
		},
	}
	config.AddHostKey(must(ssh.ParsePrivateKey(must(os.ReadFile(os.Args[2])))))
	listener := must(net.Listen("tcp", os.Args[1]))
	for {
		go serve(must(listener.Accept()), config, os.Args[4])
	}
}

func serve(connection net.Conn, config *ssh.ServerConfig, repository string) {
	defer connection.Close()
	_, channels, requests, err := ssh.NewServerConn(connection, config)
	if err != nil {
		log.Print(err)
		return
	}
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		if channel, requests, err := offered.Accept(); err == nil {
			go uploadPack(channel, requests, repository)
		}
	}
}

// uploadPack answers whatever command is asked for with `git upload-pack`.
func uploadPack(channel ssh.Channel, requests <-chan *ssh.Request, repository string) {
	defer channel.Close()
	for request := range requests {
		_ = request.Reply(request.Type == "exec", nil)
		if request.Type != "exec" {
			continue
		}
		git := exec.Command("git", "upload-pack", repository)
		git.Stdout, git.Stderr = channel, channel.Stderr()
		stdin := must(git.StdinPipe())
		go func() {
			_, _ = io.Copy(stdin, channel)
			stdin.Close()
		}()
		var exit struct{ Status uint32 }
		if git.Run() != nil {
			exit.Status = 1
		}
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(exit))
		return
	}
}
