// The calls that only the newest <rdma/rsocket.h> declares.
#pragma once

#include <sys/epoll.h>

extern "C" {

int repoll_create(int flags);
int repoll_ctl(int epfd, int op, int fd, epoll_event* event);
int repoll_wait(int epfd, epoll_event* events, int maxevents, int timeout);

}  // extern "C"
